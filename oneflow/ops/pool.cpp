#include "oneflow/dispatch/interpreter.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/image_arguments.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/pool.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/result_layout.h"

namespace oneflow::ops {
namespace {

// Adds an output with the first input's batch and channels, and the chosen side's image size.
void OutputImages(InferContext& context, int64_t PoolAxis::* side, DType dtype) {
  const auto attrs = context.attrs.As<PoolAttrs>();
  const Tensor& input = context.inputs[0];
  const Dims shape{input.size(0), input.size(1), attrs.axes[0].*side, attrs.axes[1].*side};
  context.Output(shape, StridesFor(shape, attrs.format), dtype);
}

void InferPooled(InferContext& context) {
  OutputImages(context, &PoolAxis::output, context.inputs[0].dtype());
}

void InferUnpooled(InferContext& context) {
  OutputImages(context, &PoolAxis::input, context.inputs[0].dtype());
}

const OpExpr kMaxPoolBackward{.name = "max_pool2d_backward", .infer = InferUnpooled};

void MaxPoolGrad(GradContext& context) {
  const Tensor& g = context.grad();
  const Tensor indices = context.output(1);
  if (!GradEnabled()) {
    context.Set(0, Apply(kMaxPoolBackward, {g, indices}, context.attrs()));
    return;
  }
  const Dims& shape = context.input_meta(0).shape;
  const Tensor zeros = NewZeros(g, {shape[0], shape[1], shape[2] * shape[3]});
  context.Set(0, View(ScatterAdd(zeros, 2, Flatten(indices, 2), Flatten(g, 2)), shape));
}

const OpExpr kMaxPool{
    .name = "max_pool2d",
    .infer =
        [](InferContext& context) {
          InferPooled(context);
          OutputImages(context, &PoolAxis::output, DType::kInt32);
        },
    .grad = MaxPoolGrad,
    .saves = {SaveOutput(1)},
};

// Averaging is linear, so it and its transpose are each other's gradients.
void AvgPoolGrad(GradContext& context);
const OpExpr kAvgPool{.name = "avg_pool2d", .infer = InferPooled, .grad = AvgPoolGrad};
const OpExpr kAvgUnpool{.name = "avg_pool2d_backward", .infer = InferUnpooled, .grad = AvgPoolGrad};

void AvgPoolGrad(GradContext& context) {
  const OpExpr& transpose = &context.op() == &kAvgPool ? kAvgUnpool : kAvgPool;
  context.Set(0, Apply(transpose, {context.grad()}, context.attrs()));
}

PoolAttrs ImageAttrs(const Tensor& batch) {
  Require(batch.size(1) > 0 && batch.size(2) > 0 && batch.size(3) > 0,
          "only the batch dimension can be empty, but got the shape ", batch.shape());
  Require(batch.size(2) * batch.size(3) <= INT32_MAX, "an image can have at most ", INT32_MAX,
          " pixels, but got the shape ", batch.shape());
  Require<kNotImplementedError>(batch.dtype() != DType::kBool, "not defined for bool tensors");
  return {.axes = {PoolAxis{batch.size(2)}, PoolAxis{batch.size(3)}}, .format = FormatOf(batch)};
}

PoolAttrs SlidingWindows(const Tensor& batch, const Dims& kernel_size,
                         const std::optional<Dims>& stride, const Dims& padding,
                         const Dims& dilation, bool ceil_mode) {
  const Pair kernels = ToPair(kernel_size, "kernel_size", 1);
  const Pair strides = stride && !stride->empty() ? ToPair(*stride, "stride", 1) : kernels;
  const Pair paddings = ToPair(padding, "padding", 0);
  const Pair dilations = ToPair(dilation, "dilation", 1);
  PoolAttrs attrs = ImageAttrs(batch);
  for (int i = 0; i < 2; ++i) {
    PoolAxis& axis = attrs.axes[i];
    axis = {axis.input, 0, kernels[i], strides[i], paddings[i], dilations[i]};
    Require(axis.padding <= axis.kernel / 2, "the padding ", padding,
            " can be at most half the kernel size ", kernel_size);
    Require((axis.dilation - axis.padding % axis.dilation) % axis.dilation < axis.input,
            "with dilation ", dilation, " and padding ", padding,
            ", a window steps over the whole input of shape ", batch.shape());
    const int64_t slack = axis.input + 2 * axis.padding - axis.dilation * (axis.kernel - 1) - 1 +
                          (ceil_mode ? axis.stride - 1 : 0);
    Require(slack >= 0, "the kernel size ", kernel_size, " is too large for the input of shape ",
            batch.shape());
    axis.output = slack / axis.stride + 1;
    // Rounding up must not add a window that starts beyond the input.
    if (ceil_mode && (axis.output - 1) * axis.stride >= axis.input + axis.padding) --axis.output;
  }
  return attrs;
}

PoolAttrs AdaptiveWindows(const Tensor& batch, const Dims& output_size) {
  const Pair sizes = ToPair(output_size, "output_size", 0);
  PoolAttrs attrs = ImageAttrs(batch);
  for (int i = 0; i < 2; ++i) attrs.axes[i].output = sizes[i];
  return attrs;
}

TensorList MaxOfWindows(const Tensor& batch, const PoolAttrs& attrs) {
  return ApplyAll({kMaxPool, {batch}, Attrs(attrs)});
}

std::tuple<Tensor, Tensor> WithIndices(const Tensor& input, const TensorList& pooled) {
  return {BatchedLike(input, pooled[0]), BatchedLike(input, Cast(pooled[1], DType::kInt64))};
}

}  // namespace

Tensor MaxPool2d(const Tensor& input, const Dims& kernel_size, const std::optional<Dims>& stride,
                 const Dims& padding, const Dims& dilation, bool ceil_mode) {
  const Tensor batch = AsBatch(input);
  const PoolAttrs attrs = SlidingWindows(batch, kernel_size, stride, padding, dilation, ceil_mode);
  return BatchedLike(input, MaxOfWindows(batch, attrs)[0]);
}

std::tuple<Tensor, Tensor> MaxPool2dWithIndices(const Tensor& input, const Dims& kernel_size,
                                                const std::optional<Dims>& stride,
                                                const Dims& padding, const Dims& dilation,
                                                bool ceil_mode) {
  const Tensor batch = AsBatch(input);
  const PoolAttrs attrs = SlidingWindows(batch, kernel_size, stride, padding, dilation, ceil_mode);
  return WithIndices(input, MaxOfWindows(batch, attrs));
}

std::tuple<Tensor, Tensor> AdaptiveMaxPool2dWithIndices(const Tensor& input,
                                                        const Dims& output_size) {
  const Tensor batch = AsBatch(input);
  return WithIndices(input, MaxOfWindows(batch, AdaptiveWindows(batch, output_size)));
}

Tensor AvgPool2d(const Tensor& input, const Dims& kernel_size, const std::optional<Dims>& stride,
                 const Dims& padding, bool ceil_mode, bool count_include_pad,
                 std::optional<int64_t> divisor_override) {
  Require<kIndexError>(input.rank() >= 3,
                       "expected an input of shape [N, C, H, W] or [C, H, W], but got ",
                       input.shape());
  Require(divisor_override != 0, "divisor_override cannot be 0");
  const Tensor batch = AsBatch(input);
  PoolAttrs attrs = SlidingWindows(batch, kernel_size, stride, padding, {1}, ceil_mode);
  attrs.count_padding = count_include_pad;
  attrs.divisor = divisor_override.value_or(0);
  return BatchedLike(input, Apply(kAvgPool, {batch}, Attrs(attrs)));
}

Tensor AdaptiveAvgPool2d(const Tensor& input, const Dims& output_size) {
  const Tensor batch = AsBatch(input);
  return BatchedLike(input, Apply(kAvgPool, {batch}, Attrs(AdaptiveWindows(batch, output_size))));
}

}  // namespace oneflow::ops
