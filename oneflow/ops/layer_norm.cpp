#include "oneflow/dispatch/interpreter.h"
#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/norm.api.h"
#include "oneflow/ops/reduce.api.h"

namespace oneflow::ops {
namespace {

enum Input : uint8_t { kInput, kWeight, kBias };

Dims LastSizes(const Tensor& input, int64_t count) {
  return {input.shape().end() - count, input.shape().end()};
}

const OpExpr kLayerNormBackward{
    .name = "layer_norm_backward",
    .infer =
        [](InferContext& context) {
          const Tensor& input = context.inputs[1];
          context.Output(input.shape(), input.dtype());
          const Dims shape = LastSizes(input, context.attrs.As<LayerNormAttrs>().num_dims);
          for (int i = 0; i < 2; ++i) context.Output(shape, ComputeType(input.dtype()));
        },
};

// The engine sums the gradients of weight and bias over the leading dimensions.
TensorList LayerNormFormula(const GradContext& context) {
  const auto attrs = context.attrs().As<LayerNormAttrs>();
  const DType dtype = ComputeType(context.grad().dtype());
  const Tensor x = Cast(context.input(kInput), dtype);
  const Tensor g = Cast(context.grad(), dtype);
  const Tensor weight = context.input(kWeight);
  Dims dims;
  for (int64_t dim = -attrs.num_dims; dim < 0; ++dim) dims.push_back(dim);
  const auto mean = [&](const Tensor& values) { return Mean(values, dims, /*keepdim=*/true); };

  const Tensor centered = Sub(x, mean(x));
  const Tensor inv_std = Rsqrt(Add(mean(Square(centered)), attrs.eps));
  const Tensor normalized = Mul(centered, inv_std);
  const Tensor scaled = weight ? Mul(g, weight) : g;
  const Tensor free =
      Sub(Sub(scaled, mean(scaled)), Mul(normalized, mean(Mul(scaled, normalized))));
  return {Mul(free, inv_std), Mul(g, normalized), g};
}

void LayerNormGrad(GradContext& context) {
  TensorList grads =
      GradEnabled() ? LayerNormFormula(context)
                    : ApplyAll({kLayerNormBackward,
                                {context.grad(), context.input(kInput), context.input(kWeight)},
                                context.attrs()});
  context.SetAll(std::move(grads));
}

// The statistics are not saved: a row is in cache anyway when its gradient needs them again.
constexpr SaveMask kSaved = SaveInput(kInput) | SaveInput(kWeight);

const OpExpr kLayerNorm{
    .name = "layer_norm",
    .infer =
        [](InferContext& context) {
          context.Output(context.inputs[kInput].shape(), context.inputs[kInput].dtype());
        },
    .grad = LayerNormGrad,
    .saves = {kSaved, kSaved, kSaved},
};

}  // namespace

Tensor LayerNorm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight,
                 const Tensor& bias, double eps) {
  const int64_t num_dims = normalized_shape.ssize();
  Require(
      num_dims > 0 && num_dims <= input.rank() && LastSizes(input, num_dims) == normalized_shape,
      "the input's shape ", input.shape(), " must end in the normalized_shape ", normalized_shape,
      ", which cannot be empty");
  RequireFloating(input);
  for (const Tensor& given : {weight, bias}) {
    if (!given) continue;
    Require(given.shape() == normalized_shape, "weight and bias must have the normalized_shape ",
            normalized_shape, ", but got ", given.shape());
    Require(given.dtype() == input.dtype() || given.dtype() == ComputeType(input.dtype()),
            "the input is ", input.dtype(), ", but the weight or bias is ", given.dtype());
  }
  return Apply(kLayerNorm, {input, weight, bias}, Attrs(LayerNormAttrs{num_dims, eps}));
}

}  // namespace oneflow::ops
