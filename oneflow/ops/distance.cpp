#include "oneflow/ops/autocast.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/distance.api.h"
#include "oneflow/ops/grids.api.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/matmul.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {

Tensor CosineSimilarity(const Tensor& x1, const Tensor& x2, int64_t dim, double eps) {
  const DType dtype = PromoteTypes(Autocast(x1, AutocastPolicy::kFloat32).dtype(), x2.dtype());
  Require(IsFloating(dtype), "expected floating-point tensors, but got ", dtype);
  Require(eps >= 0, "eps cannot be negative, but got ", eps);
  const Dims shape = BroadcastShapes(x1.shape(), x2.shape());
  const int64_t axis = WrapDim(dim, shape.ssize());
  const auto unit = [&](const Tensor& x) {
    if (Product(shape) == 0) return Cast(x, ComputeType(dtype));
    // Only `dim` is broadcast, so that each vector is scaled once.
    Dims own = x.shape();
    while (own.size() < shape.size()) own.insert_at(0, 1);
    if (!own.empty()) own[axis] = shape[axis];
    const Tensor wide = Expand(Cast(x, ComputeType(dtype)), own);
    return Div(wide, ClampMin(Norm(wide, 2, Dims{axis}, true), eps));
  };
  return Cast(Sum(Mul(unit(x1), unit(x2)), Dims{axis}), dtype);
}

Tensor PairwiseDistance(const Tensor& x1, const Tensor& x2, double p, double eps, bool keepdim) {
  return Norm(Add(Sub(x1, x2), eps), p, Dims{-1}, keepdim);
}

Tensor Pdist(const Tensor& input, double p) {
  Require(input.rank() == 2, "expected a matrix, but got the shape ", input.shape());
  Require(p >= 0, "p cannot be negative, but got ", p);
  const Tensor pairs =
      TriuIndices(input.size(0), input.size(0), 1, {DType::kInt64, input.device()});
  const auto rows = [&](int64_t side) { return IndexSelect(input, 0, Select(pairs, 0, side)); };
  return Norm(Sub(rows(0), rows(1)), p, Dims{1});
}

Tensor Bilinear(const Tensor& input1, const Tensor& input2, const Tensor& weight,
                const Tensor& bias) {
  Require(weight.rank() == 3 && input1.rank() > 0 && input1.size(-1) == weight.size(1),
          "an input1 of shape ", input1.shape(), " does not suit a weight of shape ",
          weight.shape());
  Dims expected = input1.shape();
  expected.back() = weight.size(2);
  Require(input2.shape() == expected, "expected an input2 of shape ", expected, ", but got ",
          input2.shape());
  if (bias) {
    Require(bias.shape() == Dims{weight.size(0)}, "expected a bias of shape [", weight.size(0),
            "], but got ", bias.shape());
  }
  const Tensor halves =
      Unflatten(Linear(input2, Flatten(weight, 0, 1)), -1, {weight.size(0), weight.size(1)});
  const Tensor result = Squeeze(Matmul(halves, Unsqueeze(input1, -1)), Dims{-1});
  return bias ? Add(result, Cast(bias, result.dtype())) : result;
}

}  // namespace oneflow::ops
