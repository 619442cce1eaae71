#include <algorithm>

#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/autocast.h"
#include "oneflow/ops/complex.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/contraction.api.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/matmul.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

Tensor AddProduct(const Tensor& input, const Tensor& product, const Scalar& beta,
                  const Scalar& alpha) {
  Require(IsBroadcastableTo(input.shape(), product.shape()), "an input of shape ", input.shape(),
          " cannot be broadcast to the product's shape ", product.shape());
  const auto scaled = [&](const Tensor& tensor, const Scalar& factor) {
    if (factor.Equals(1)) return tensor;
    return Mul(tensor, IsInexact(product.dtype()) ? factor : factor.RoundedTo(product.dtype()));
  };
  // With beta = 0, a NaN in the input must not reach the result.
  const Tensor addend = beta.Equals(0) ? ZeroInPlace(Clone(input)) : scaled(input, beta);
  return Add(scaled(product, alpha), addend);
}

Tensor AddMatrixProduct(const Tensor& input, const Tensor& product, const Scalar& beta,
                        const Scalar& alpha) {
  const Tensor addend = Autocast(input, AutocastPolicy::kLower);
  RequireOneDType(addend, product);
  return AddProduct(addend, product, beta, alpha);
}

Tensor DistancesByProduct(const Tensor& x1, const Tensor& x2) {
  const NoAutocastScope full_precision;
  const auto squares = [](const Tensor& x) { return Sum(Square(x), Dims{-1}, /*keepdim=*/true); };
  const Tensor lengths = Add(squares(x1), Transpose(squares(x2), -1, -2));
  const Tensor squared = Sub(lengths, Matmul(x1, Transpose(x2, -1, -2)), 2);
  return CallPointwise(FindPointwise("norm_root"), {ClampMin(squared, 0), 2});
}

}  // namespace

Tensor Inner(const Tensor& input, const Tensor& other) {
  if (input.rank() == 0 || other.rank() == 0) return Mul(input, other);
  Require(input.size(-1) == other.size(-1), "the shapes ", input.shape(), " and ", other.shape(),
          " differ in their last size");
  return Tensordot(input, other, {-1}, {-1});
}

Tensor Vdot(const Tensor& input, const Tensor& other) { return Dot(Conj(input), other); }

Tensor Baddbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2, const Scalar& beta,
               const Scalar& alpha) {
  return AddMatrixProduct(input, Bmm(batch1, batch2), beta, alpha);
}

Tensor Addbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2, const Scalar& beta,
              const Scalar& alpha) {
  Require(batch1.rank() == 3 && batch2.rank() == 3 && batch1.size(0) == batch2.size(0) &&
              batch1.size(2) == batch2.size(1),
          "the stacks ", batch1.shape(), " and ", batch2.shape(), " cannot be multiplied");
  return AddMatrixProduct(input, Tensordot(batch1, batch2, {0, 2}, {0, 1}), beta, alpha);
}

Tensor Addmv(const Tensor& input, const Tensor& mat, const Tensor& vec, const Scalar& beta,
             const Scalar& alpha) {
  const NoAutocastScope full_precision;
  return AddMatrixProduct(input, Mv(mat, vec), beta, alpha);
}

Tensor Addr(const Tensor& input, const Tensor& vec1, const Tensor& vec2, const Scalar& beta,
            const Scalar& alpha) {
  Require(IsInexact(vec1.dtype()) || !(beta.is_floating() || alpha.is_floating()),
          "alpha and beta must be integers for ", vec1.dtype(), " tensors");
  return AddProduct(input, Outer(vec1, vec2), beta, alpha);
}

Tensor Kron(const Tensor& input, const Tensor& other) {
  Dims coarse;
  Dims fine;
  Dims shape;
  for (int64_t back = std::max(input.rank(), other.rank()); back > 0; --back) {
    const int64_t blocks = back > input.rank() ? 1 : input.size(-back);
    const int64_t block = back > other.rank() ? 1 : other.size(-back);
    coarse = Joined(coarse, {blocks, 1});
    fine = Joined(fine, {1, block});
    shape.push_back(CheckedMul(blocks, block));
  }
  return Contiguous(Reshape(Mul(View(input, coarse), View(other, fine)), shape));
}

Tensor Cross(const Tensor& input, const Tensor& other, std::optional<int64_t> dim) {
  const int64_t first = std::ranges::find(input.shape(), 3) - input.shape().begin();
  Require(dim || first < input.rank(), "no dimension of ", input.shape(), " has size 3");
  const int64_t along = dim.value_or(first);
  Require(input.rank() == other.rank() && input.size(along) == 3 && other.size(along) == 3,
          "the shapes ", input.shape(), " and ", other.shape(),
          " must have one rank, and size 3 in dimension ", along);
  RequireOneDType(input, other);
  const auto next = [&](const Tensor& x) { return Roll(x, {-1}, Dims{along}); };
  return Contiguous(next(Addcmul(Mul(input, next(other)), next(input), other, -1)));
}

Tensor MatrixTrace(const Tensor& input) {
  Require(input.rank() == 2, "expected a matrix, but got the shape ", input.shape());
  return Sum(Diagonal(input));
}

Tensor Dist(const Tensor& input, const Tensor& other, double p) {
  return Norm(Sub(input, other), p);
}

Tensor Cdist(const Tensor& x1, const Tensor& x2, double p, std::string_view compute_mode) {
  const bool if_large = compute_mode == "use_mm_for_euclid_dist_if_necessary";
  const bool always = compute_mode == "use_mm_for_euclid_dist";
  Require<kValueError>(if_large || always || compute_mode == "donot_use_mm_for_euclid_dist",
                       "there is no compute_mode '", compute_mode, "'");
  RequireMatrices(x1);
  RequireMatrices(x2);
  Require(x1.size(-1) == x2.size(-1), "the rows of ", x1.shape(), " and ", x2.shape(),
          " differ in length");
  Require(p >= 0, "p cannot be negative, but got ", p);
  const Tensor from = Autocast(x1, AutocastPolicy::kFloat32);
  const Tensor to = Autocast(x2, AutocastPolicy::kFloat32);
  RequireFloating(from);
  RequireOneDType(from, to);
  if (p == 2 && (always || (if_large && std::max(x1.size(-2), x2.size(-2)) > 25)))
    return DistancesByProduct(from, to);
  return Contiguous(Norm(Sub(Unsqueeze(from, -2), Unsqueeze(to, -3)), p, Dims{-1}));
}

}  // namespace oneflow::ops
