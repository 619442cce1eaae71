#include <cmath>

#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/decompositions.api.h"
#include "oneflow/ops/linalg.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

// `norm` gets the matrices in the last two dimensions, and removes those.
Tensor OfMatrices(const Tensor& a, const Dims& dim, bool keepdim, std::optional<DType> dtype,
                  FunctionRef<Tensor(const Tensor&)> norm) {
  RequireMatrices(a);
  Require(dim.size() == 2, "a matrix norm needs two dimensions, but got ", dim);
  const DType result = dtype.value_or(a.dtype());
  Require(IsInexact(a.dtype()) && PromoteTypes(a.dtype(), result) == result,
          "expected a floating-point tensor and a dtype at least as wide, but got ", a.dtype(),
          " and ", result);
  const Tensor norms = norm(Movedim(Cast(a, result), dim, {-2, -1}));
  Dims shape = a.shape();
  for (const int64_t d : dim) shape[WrapDim(d, a.rank())] = 1;
  return keepdim ? Reshape(norms, shape) : norms;
}

Dims MatrixDims(const Tensor& a, const std::optional<Dims>& dim) {
  Require(dim || a.rank() == 2,
          "without dim, a norm of this order needs a vector or a matrix, but got ", a.shape());
  return dim.value_or(Dims{0, 1});
}

// A singular matrix is infinitely ill-conditioned.
Tensor Condition(const Tensor& a, FunctionRef<Tensor(const Tensor&)> norm) {
  const auto [inverse, info] = LinalgInvEx(a);
  return MaskedFill(Mul(norm(a), norm(inverse)), Gt(info, 0), HUGE_VAL);
}

}  // namespace

Tensor LinalgVectorNorm(const Tensor& x, double ord, const std::optional<Dims>& dim, bool keepdim,
                        std::optional<DType> dtype) {
  return Norm(x, ord, dim, keepdim, dtype);
}

Tensor LinalgMatrixNorm(const Tensor& a, double ord, const Dims& dim, bool keepdim,
                        std::optional<DType> dtype) {
  const double order = std::abs(ord);
  Require(order == 1 || order == 2 || std::isinf(order), "there is no matrix norm of order ", ord);
  return OfMatrices(a, dim, keepdim, dtype, [&](const Tensor& x) {
    const Tensor stretches =
        order == 2 ? LinalgSvdvals(x) : Sum(Abs(x), Dims{order == 1 ? -2 : -1});
    if (ord > 0 && stretches.size(-1) == 0) return Sum(stretches, Dims{-1});
    return ord > 0 ? Amax(stretches, Dims{-1}) : Amin(stretches, Dims{-1});
  });
}

Tensor LinalgNamedMatrixNorm(const Tensor& a, std::string_view ord, const Dims& dim, bool keepdim,
                             std::optional<DType> dtype) {
  Require(ord == "fro" || ord == "nuc", "there is no matrix norm '", ord, "'");
  return OfMatrices(a, dim, keepdim, dtype, [&](const Tensor& x) {
    return ord == "fro" ? Norm(x, 2, Dims{-2, -1}) : Sum(LinalgSvdvals(x), Dims{-1});
  });
}

Tensor LinalgNorm(const Tensor& a, std::optional<double> ord, const std::optional<Dims>& dim,
                  bool keepdim, std::optional<DType> dtype) {
  Require(!dim || dim->size() == 1 || dim->size() == 2, "expected one or two dimensions, but got ",
          dim.value_or(Dims{}));
  if (!ord || (dim ? dim->ssize() : a.rank()) == 1) return Norm(a, ord, dim, keepdim, dtype);
  return LinalgMatrixNorm(a, *ord, MatrixDims(a, dim), keepdim, dtype);
}

Tensor LinalgNamedNorm(const Tensor& a, std::string_view ord, const std::optional<Dims>& dim,
                       bool keepdim, std::optional<DType> dtype) {
  return LinalgNamedMatrixNorm(a, ord, MatrixDims(a, dim), keepdim, dtype);
}

Tensor LinalgCond(const Tensor& a, std::optional<double> p) {
  if (p && std::abs(*p) != 2)
    return Condition(a, [&](const Tensor& x) { return LinalgMatrixNorm(x, *p); });
  const Tensor values = LinalgSvdvals(a);
  if (values.size(-1) == 0) return Sum(values, Dims{-1});
  return Div(Select(values, -1, p == -2 ? -1 : 0), Select(values, -1, p == -2 ? 0 : -1));
}

Tensor LinalgNamedCond(const Tensor& a, std::string_view p) {
  return Condition(a, [&](const Tensor& x) { return LinalgNamedMatrixNorm(x, p); });
}

}  // namespace oneflow::ops
