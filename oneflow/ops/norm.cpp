#include "oneflow/dispatch/interpreter.h"
#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/norm.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/result_layout.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

enum Input : uint8_t { kInput, kWeight, kBias, kRunningMean, kRunningVar };
enum Output : uint8_t { kResult, kMean, kInvStd };

// The outputs of both directions: one like the images, and two with a value for each channel.
void OutputImagesAndChannels(InferContext& context, const Tensor& images) {
  const MemoryFormat format = images.is_contiguous() ? MemoryFormat::kContiguous : FormatOf(images);
  context.Output(images.shape(), StridesFor(images.shape(), format), images.dtype());
  for (int i = 0; i < 2; ++i) context.Output({images.size(1)}, ComputeType(images.dtype()));
}

void InferBatchNorm(InferContext& context) {
  static constexpr std::array kNames = {"input", "weight", "bias", "running_mean", "running_var"};
  const Tensor& input = context.inputs[kInput];
  Require<kIndexError>(input.rank() >= 2, "expected an input of shape [N, C, ...], but got ",
                       input.shape());
  RequireFloating(input);
  for (int i = kWeight; i <= kRunningVar; ++i) {
    const Tensor& given = context.inputs[i];
    if (!given) continue;
    Require(given.shape() == Dims{input.size(1)}, kNames[i], " must have shape [", input.size(1),
            "], as the input has shape ", input.shape(), ", but has shape ", given.shape());
    Require(given.dtype() == input.dtype() || given.dtype() == ComputeType(input.dtype()),
            "the input is ", input.dtype(), ", but ", kNames[i], " is ", given.dtype());
  }
  const bool has_running = context.inputs[kRunningMean].defined();
  Require<kValueError>(has_running == context.inputs[kRunningVar].defined(),
                       "running_mean and running_var must be given together");
  if (context.attrs.As<BatchNormAttrs>().training) {
    Require<kValueError>(input.numel() != input.size(1) || input.numel() == 0,
                         "training needs more than one value per channel, but the input has shape ",
                         input.shape());
  } else {
    Require(has_running, "running_mean and running_var are required outside training");
  }
  OutputImagesAndChannels(context, input);
}

const OpExpr kBatchNormBackward{
    .name = "batch_norm_backward",
    .infer = [](InferContext& context) { OutputImagesAndChannels(context, context.inputs[1]); },
};

TensorList BatchNormFormula(const GradContext& context) {
  const auto attrs = context.attrs().As<BatchNormAttrs>();
  const DType dtype = context.output_meta(kMean).dtype;
  const Tensor x = Cast(context.input(kInput), dtype);
  const Tensor g = Cast(context.grad(), dtype);
  // An empty batch has no statistics of its own.
  const bool training = attrs.training && x.numel() > 0;
  Dims others{0};
  for (int64_t dim = 2; dim < x.rank(); ++dim) others.push_back(dim);
  Dims channel_shape(x.rank(), 1);
  channel_shape[1] = x.size(1);
  const auto mean = [&](const Tensor& values) { return Mean(values, others, /*keepdim=*/true); };
  const auto per_channel = [&](const Tensor& values) { return View(values, channel_shape); };

  // In training the statistics depend on the input, so they are computed again with a history.
  const Tensor centered = Sub(x, training ? mean(x) : per_channel(context.output(kMean)));
  const Tensor inv_std = training ? Rsqrt(Add(mean(Square(centered)), attrs.eps))
                                  : per_channel(context.output(kInvStd));
  const Tensor normalized = Mul(centered, inv_std);
  const Tensor weighted = Mul(g, normalized);
  const Tensor free = training ? Sub(Sub(g, mean(g)), Mul(normalized, mean(weighted))) : g;
  const Tensor weight = context.input(kWeight);
  return {Mul(free, weight ? Mul(inv_std, per_channel(weight)) : inv_std), Sum(weighted, others),
          Sum(g, others)};
}

void BatchNormGrad(GradContext& context) {
  TensorList grads = GradEnabled()
                         ? BatchNormFormula(context)
                         : ApplyAll({kBatchNormBackward,
                                     {context.grad(), context.input(kInput), context.input(kWeight),
                                      context.output(kMean), context.output(kInvStd)},
                                     context.attrs()});
  context.SetAll(std::move(grads));
}

constexpr SaveMask kSaved =
    SaveInput(kInput) | SaveInput(kWeight) | SaveOutput(kMean) | SaveOutput(kInvStd);

const OpExpr kBatchNorm{
    .name = "batch_norm",
    .infer = InferBatchNorm,
    .grad = BatchNormGrad,
    .saves = {kSaved, kSaved, kSaved},
    .constant_outputs = 1 << kMean | 1 << kInvStd,
    .writes =
        [](const Attrs& attrs, size_t input) {
          return input >= kRunningMean && attrs.As<BatchNormAttrs>().training;
        },
};

}  // namespace

Tensor BatchNorm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                 const Tensor& weight, const Tensor& bias, bool training, double momentum,
                 double eps) {
  Require<kValueError>(training ? eps > 0 : eps >= 0, "eps must be positive, but got ", eps);
  Require(!RecordsHistory({running_mean, running_var}),
          "running_mean and running_var are not differentiable, so they cannot require grad");
  return ApplyAll({kBatchNorm,
                   {input, weight, bias, running_mean, running_var},
                   Attrs(BatchNormAttrs{training, momentum, eps})})[kResult];
}

}  // namespace oneflow::ops
