#include "oneflow/base/host.h"
#include "oneflow/ops/along.api.h"
#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/scan.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

using Combine = Tensor (*)(const Tensor&, const Tensor&);

// Scans the combined pairs of neighbours, and fills in between them. That is linear work in a
// logarithmic number of ops, and autograd gets the derivatives right, those at zeros included.
Tensor Scan(const Tensor& input, int64_t dim, Combine combine) {
  const int64_t length = input.size(dim);
  if (length < 2) return Clone(input, MemoryFormat::kContiguous);
  const auto every_other = [&](int64_t start, int64_t stop) {
    return Slice(input, dim, start, stop, 2);
  };
  const Tensor odd =
      Scan(combine(every_other(0, length - 1), every_other(1, length)), dim, combine);
  const Tensor even = combine(Narrow(odd, dim, 0, (length - 1) / 2), every_other(2, length));
  Tensor result = NewEmpty(input, input.shape());
  CopyInPlace(Narrow(result, dim, 0, 1), Narrow(input, dim, 0, 1));
  CopyInPlace(Slice(result, dim, 1, length, 2), odd);
  CopyInPlace(Slice(result, dim, 2, length, 2), even);
  return result;
}

Tensor Larger(const Tensor& a, const Tensor& b) { return Maximum(a, b); }
Tensor Smaller(const Tensor& a, const Tensor& b) { return Minimum(a, b); }

std::tuple<Tensor, Tensor> RunningExtreme(const Tensor& input, int64_t dim, Combine better) {
  const Tensor values = Detach(input);
  const Tensor is_best = LogicalOr(Eq(values, Scan(values, dim, better)), Isnan(values));
  const Tensor indices = Scan(Where(is_best, PositionsAlong(input, dim), 0), dim, Larger);
  return {Gather(input, dim, indices), indices};
}

Tensor Trapezoids(const Tensor& y, const Tensor& x, const Scalar& dx, int64_t dim) {
  Require(y.dtype() != DType::kBool && (!x || x.dtype() != DType::kBool),
          "not defined for bool tensors");
  Require<kTypeError>(!x || dx.Equals(1), "give either x or dx, not both");
  const Tensor heights = Div(Add(Slice(y, dim, 0, -1), Slice(y, dim, 1, INT64_MAX)), 2);
  if (!x) return Mul(heights, dx);
  Dims shape = x.shape();
  if (x.rank() == 1) {
    Require(x.size(0) == y.size(dim), "expected ", y.size(dim), " points, but got ", x.size(0));
    shape.resize(y.rank() - dim, 1);
  }
  while (shape.ssize() < y.rank()) shape.insert_at(0, 1);
  return Mul(heights, Diff(View(x, shape), 1, dim));
}

}  // namespace

Tensor Cumprod(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  const DType result = AccumulatedType(input, dtype);
  // Partial products may leave the range that the running ones stay in.
  const DType wide = IsInexact(result) ? PromoteTypes(result, DType::kFloat64) : result;
  return Cast(Scan(Cast(Cast(input, result), wide), dim,
                   [](const Tensor& a, const Tensor& b) { return Mul(a, b); }),
              result);
}

std::tuple<Tensor, Tensor> Cummax(const Tensor& input, int64_t dim) {
  return RunningExtreme(input, dim, Larger);
}

std::tuple<Tensor, Tensor> Cummin(const Tensor& input, int64_t dim) {
  return RunningExtreme(input, dim, Smaller);
}

Tensor Logcumsumexp(const Tensor& input, int64_t dim) {
  if (input.rank() == 0 || input.numel() == 0) return Scan(Clone(input), dim, Larger);
  RequireFloating(input);
  return InComputeType(input, [&](const Tensor& x) {
    return Scan(x, dim, [](const Tensor& a, const Tensor& b) { return Logaddexp(a, b); });
  });
}

Tensor Diff(const Tensor& input, int64_t n, int64_t dim, const Tensor& prepend,
            const Tensor& append) {
  Require(input.rank() > 0, "expected at least one dimension, but got a 0-dim tensor");
  Require(n >= 0, "the order cannot be negative, but got ", n);
  dim = WrapDim(dim, input.rank());
  if (n == 0) return Clone(input);
  TensorList pieces{input};
  if (prepend) pieces.insert_at(0, prepend);
  if (append) pieces.push_back(append);
  Tensor result = pieces.size() > 1 ? Cat(pieces, dim) : input;
  // With no elements, the dimension can be longer than any loop should be.
  if (result.numel() == 0) return Clone(Slice(result, dim, n, INT64_MAX));
  for (n = std::min(n, result.size(dim)); n > 0; --n) {
    Host().check_signals();
    const Tensor later = Slice(result, dim, 1, INT64_MAX);
    const Tensor earlier = Slice(result, dim, 0, -1);
    result = result.dtype() == DType::kBool ? LogicalXor(later, earlier) : Sub(later, earlier);
  }
  return result;
}

Tensor Trapezoid(const Tensor& y, const Tensor& x, const Scalar& dx, int64_t dim) {
  dim = WrapDim(dim, y.rank());
  return Sum(Trapezoids(y, x, dx, dim), Dims{dim});
}

Tensor CumulativeTrapezoid(const Tensor& y, const Tensor& x, const Scalar& dx, int64_t dim) {
  dim = WrapDim(dim, y.rank());
  return Cumsum(Trapezoids(y, x, dx, dim), dim);
}

}  // namespace oneflow::ops
