#include "oneflow/dispatch/interpreter.h"
#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/autocast.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/conv.api.h"
#include "oneflow/ops/image_arguments.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/result_layout.h"

namespace oneflow::ops {
namespace {

void RequireOneFloatingType(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  Require(input.dtype() == weight.dtype() && (!bias || bias.dtype() == input.dtype()),
          "the input is ", input.dtype(), ", but the weight or bias is ",
          (input.dtype() != weight.dtype() || !bias ? weight : bias).dtype());
  RequireFloating(input);
}

void RequireGroups(const Tensor& weight, int64_t groups) {
  Require(weight.numel() > 0, "the weight cannot be empty, but has shape ", weight.shape());
  Require(groups > 0 && weight.size(0) % groups == 0, "a weight of shape ", weight.shape(),
          " cannot be split into ", groups, " groups");
}

void InferConv(InferContext& context) {
  const auto attrs = context.attrs.As<ConvAttrs>();
  const Tensor& input = context.inputs[0];
  const Tensor& weight = context.inputs[1];
  const Tensor& bias = context.inputs[2];
  RequireOneFloatingType(input, weight, bias);
  RequireGroups(weight, attrs.groups);
  Require(input.size(1) == weight.size(1) * attrs.groups, "with a weight of shape ", weight.shape(),
          " and groups=", attrs.groups, ", the input must have ", weight.size(1) * attrs.groups,
          " channels, but has shape ", input.shape());
  RequireBias(bias, weight.size(0));
  Dims shape{input.size(0), weight.size(0)};
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t padded = CheckedAdd(input.size(2 + axis), 2 * attrs.padding[axis]);
    const int64_t reach = CheckedMul(attrs.dilation[axis], weight.size(2 + axis) - 1) + 1;
    Require(input.size(2 + axis) > 0 && padded >= reach, "the kernel of a weight of shape ",
            weight.shape(), " spans ", reach, ", but the input of shape ", input.shape(), " only ",
            padded, " with its padding");
    shape.push_back((padded - reach) / attrs.stride[axis] + 1);
  }
  context.Output(shape, StridesFor(shape, attrs.format), input.dtype());
}

void InferConvGrad(InferContext& context) {
  const Dims shape = context.attrs.List();
  context.Output(shape, StridesFor(shape, context.attrs.As<ConvAttrs>().format),
                 context.inputs[0].dtype());
}

// Convolution is linear in both input and weight, so it and its two gradients are the three ways
// of reading one trilinear form, and the gradients of each are the other two.
Tensor Convolve(const Tensor& input, const Tensor& weight, const Tensor& bias,
                const ConvAttrs& attrs);
Tensor InputGrad(const GradContext& context, size_t slot, const Tensor& grad, const Tensor& weight);
Tensor WeightGrad(const GradContext& context, size_t slot, const Tensor& input, const Tensor& grad);

constexpr std::array<SaveMask, kMaxNamedInputs> kEachSavesTheOther = {SaveInput(1), SaveInput(0)};

const OpExpr kConv{
    .name = "conv2d",
    .infer = InferConv,
    .grad =
        [](GradContext& context) {
          const Tensor& g = context.grad();
          if (context.needs(2)) context.Set(2, Sum(g, Dims{0, 2, 3}));
          // The input's gradient comes last, so that it is still in cache for the next op.
          if (context.needs(1)) context.Set(1, WeightGrad(context, 1, context.input(0), g));
          if (context.needs(0)) context.Set(0, InputGrad(context, 0, g, context.input(1)));
        },
    .saves = kEachSavesTheOther,
    .autocast = AutocastPolicy::kLower,
};

const OpExpr kInputGrad{
    .name = "conv2d_input_grad",
    .infer = InferConvGrad,
    .grad =
        [](GradContext& context) {
          const Tensor& g = context.grad();
          const auto attrs = context.attrs().As<ConvAttrs>();
          if (context.needs(0)) context.Set(0, Convolve(g, context.input(1), {}, attrs));
          if (context.needs(1)) context.Set(1, WeightGrad(context, 1, g, context.input(0)));
        },
    .saves = kEachSavesTheOther,
};

const OpExpr kWeightGrad{
    .name = "conv2d_weight_grad",
    .infer = InferConvGrad,
    .grad =
        [](GradContext& context) {
          const Tensor& g = context.grad();
          const auto attrs = context.attrs().As<ConvAttrs>();
          if (context.needs(0)) context.Set(0, InputGrad(context, 0, context.input(1), g));
          if (context.needs(1)) context.Set(1, Convolve(context.input(0), g, {}, attrs));
        },
    .saves = kEachSavesTheOther,
};

Tensor Convolve(const Tensor& input, const Tensor& weight, const Tensor& bias,
                const ConvAttrs& attrs) {
  return Apply(kConv, {input, weight, bias}, Attrs(attrs));
}

Attrs ShapedLikeInput(const GradContext& context, size_t slot) {
  return Attrs(context.attrs().As<ConvAttrs>(), context.input_meta(slot).shape);
}

Tensor InputGrad(const GradContext& context, size_t slot, const Tensor& grad,
                 const Tensor& weight) {
  return Apply(kInputGrad, {grad, weight}, ShapedLikeInput(context, slot));
}

Tensor WeightGrad(const GradContext& context, size_t slot, const Tensor& input,
                  const Tensor& grad) {
  return Apply(kWeightGrad, {input, grad}, ShapedLikeInput(context, slot));
}

// A 1-d convolution is a 2-d one over images of height 1.
Tensor AsImageRow(const Tensor& input) {
  Require(input.rank() == 2 || input.rank() == 3,
          "expected an input of shape [N, C, L] or [C, L], but got ", input.shape());
  return Unsqueeze(input, -2);
}

Dims WithHeight(int64_t height, const Dims& width, const char* name) {
  Require(width.size() == 1, name, " must be one number, but got ", width);
  return {height, width[0]};
}

// The images whose convolution with `weight` has the shape of `batch`.
Dims TransposedShape(const Tensor& batch, const Tensor& weight, const ConvAttrs& attrs,
                     const Pair& extra) {
  RequireGroups(weight, attrs.groups);
  Require(batch.size(1) == weight.size(0), "with a weight of shape ", weight.shape(),
          ", the input must have ", weight.size(0), " channels, but has shape ", batch.shape());
  Dims shape{batch.size(0), weight.size(1) * attrs.groups};
  for (int axis = 0; axis < 2; ++axis) {
    Require(extra[axis] < std::max(attrs.stride[axis], attrs.dilation[axis]),
            "output_padding must be less than the stride or the dilation, but got ", extra[axis]);
    const int64_t spread = CheckedAdd(CheckedMul(batch.size(2 + axis) - 1, attrs.stride[axis]),
                                      CheckedMul(weight.size(2 + axis) - 1, attrs.dilation[axis]));
    shape.push_back(CheckedAdd(spread, 1 + extra[axis] - 2 * attrs.padding[axis]));
    Require(batch.size(2 + axis) > 0 && shape.back() > 0, "with padding ", attrs.padding[axis],
            ", an input of shape ", batch.shape(), " leaves no output");
  }
  return shape;
}

MemoryFormat ResultFormat(const Tensor& batch, const Tensor& weight) {
  return FormatOf(batch) == MemoryFormat::kContiguous ? FormatOf(weight) : FormatOf(batch);
}

Tensor FromImageRow(const Tensor& result) { return Squeeze(result, Dims{-2}); }

}  // namespace

Tensor Conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Dims& stride,
              const Dims& padding, const Dims& dilation, int64_t groups) {
  const Tensor batch = AsBatch(input);
  RequireWeightRank(weight, 4);
  const ConvAttrs attrs{ToPair(stride, "stride", 1), ToPair(padding, "padding", 0),
                        ToPair(dilation, "dilation", 1), groups, ResultFormat(batch, weight)};
  return BatchedLike(input, Convolve(batch, weight, bias, attrs));
}

Tensor Conv2dNamedPadding(const Tensor& input, const Tensor& weight, const Tensor& bias,
                          const Dims& stride, std::string_view padding, const Dims& dilation,
                          int64_t groups) {
  if (padding == "valid") return Conv2d(input, weight, bias, stride, Dims{0}, dilation, groups);
  Require(padding == "same", "padding must be numbers, 'valid' or 'same', but got '", padding, "'");
  Require(ToPair(stride, "stride", 1) == Pair{1, 1}, "padding='same' needs stride 1, but got ",
          stride);
  RequireWeightRank(weight, 4);
  const Pair spacing = ToPair(dilation, "dilation", 1);
  const int64_t rows = CheckedMul(spacing[0], weight.size(2) - 1);
  const int64_t columns = CheckedMul(spacing[1], weight.size(3) - 1);
  // An odd total leaves one more at the end than at the start.
  const bool even = rows % 2 == 0 && columns % 2 == 0;
  return Conv2d(even ? input : Pad(input, {0, columns % 2, 0, rows % 2}), weight, bias, stride,
                {rows / 2, columns / 2}, dilation, groups);
}

Tensor Conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Dims& stride,
              const Dims& padding, const Dims& dilation, int64_t groups) {
  RequireWeightRank(weight, 3);
  return FromImageRow(Conv2d(AsImageRow(input), Unsqueeze(weight, 2), bias,
                             WithHeight(1, stride, "stride"), WithHeight(0, padding, "padding"),
                             WithHeight(1, dilation, "dilation"), groups));
}

Tensor Conv1dNamedPadding(const Tensor& input, const Tensor& weight, const Tensor& bias,
                          const Dims& stride, std::string_view padding, const Dims& dilation,
                          int64_t groups) {
  RequireWeightRank(weight, 3);
  return FromImageRow(Conv2dNamedPadding(AsImageRow(input), Unsqueeze(weight, 2), bias,
                                         WithHeight(1, stride, "stride"), padding,
                                         WithHeight(1, dilation, "dilation"), groups));
}

Tensor ConvTranspose2d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                       const Dims& stride, const Dims& padding, const Dims& output_padding,
                       int64_t groups, const Dims& dilation) {
  Tensor batch = Autocast(AsBatch(input), AutocastPolicy::kLower);
  const Tensor filters = Autocast(weight, AutocastPolicy::kLower);
  const Tensor shifts = Autocast(bias, AutocastPolicy::kLower);
  RequireWeightRank(weight, 4);
  RequireOneFloatingType(batch, filters, shifts);
  const ConvAttrs attrs{ToPair(stride, "stride", 1), ToPair(padding, "padding", 0),
                        ToPair(dilation, "dilation", 1), groups, ResultFormat(batch, weight)};
  const Pair extra = ToPair(output_padding, "output_padding", 0);
  const Dims shape = TransposedShape(batch, weight, attrs, extra);
  RequireBias(bias, shape[1]);
  // Each whole stride of output padding makes room for one more window.
  const Dims more{0, extra[1] / attrs.stride[1], 0, extra[0] / attrs.stride[0]};
  if (more[1] + more[3] > 0) batch = Pad(batch, more);
  const Tensor result = Apply(kInputGrad, {batch, filters}, Attrs(attrs, shape));
  return BatchedLike(input, bias ? Add(result, Reshape(shifts, {shape[1], 1, 1})) : result);
}

Tensor ConvTranspose1d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                       const Dims& stride, const Dims& padding, const Dims& output_padding,
                       int64_t groups, const Dims& dilation) {
  RequireWeightRank(weight, 3);
  return FromImageRow(ConvTranspose2d(
      AsImageRow(input), Unsqueeze(weight, 2), bias, WithHeight(1, stride, "stride"),
      WithHeight(0, padding, "padding"), WithHeight(0, output_padding, "output_padding"), groups,
      WithHeight(1, dilation, "dilation")));
}

}  // namespace oneflow::ops
