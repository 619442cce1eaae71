#include "oneflow/backends/cpu/conv.h"
#include "oneflow/backends/cpu/staging.h"

namespace oneflow::cpu {
namespace {

using Method = void (*)(const ConvProblem&);

// Null where oneDNN does better.
Method OwnMethod(const ConvProblem& problem) {
  if (SuitsDepthwise(problem)) return ConvolveDepthwise;
  if (SuitsWinograd(problem)) return ConvolveWithWinograd;
  return SuitsPatches(problem) ? ConvolveWithPatches : nullptr;
}

bool ConvolveInFloat32(const ConvProblem& problem) {
  const Method method = OwnMethod(problem);
  if (!method) return ConvolveWithOneDnn(problem);
  method(problem);
  return true;
}

void Convolve(const KernelCall& call, const std::array<const TensorArg*, 3>& tensors,
              ConvRole computed) {
  const TensorArg absent;
  const ConvProblem problem{call.stream, call.attrs.As<ConvAttrs>(), tensors,
                            computed == kConvOutput ? call.in[2] : absent, computed};
  if (tensors[kConvInput]->numel() == 0) {
    Fill(call.out[0], 0);
  } else if (call.out[0].dtype == DType::kFloat64 || !ConvolveInFloat32(problem)) {
    ConvolveWithGemm(problem);
  }
}

auto WithFusedProblem(const KernelCall& call, const auto& use) {
  const auto attrs = call.attrs.As<FusedConvAttrs>();
  return use({call.stream,
              attrs.conv,
              {&call.in[0], &call.in[1], &call.out[0]},
              call.in[2],
              kConvOutput,
              true,
              attrs.has_addend ? &call.in[3] : nullptr,
              attrs.relu,
              attrs.packed_weight});
}

// The fused call that a packing serves, as far as its plan depends on it.
auto WithServedProblem(const KernelCall& call, const auto& use) {
  const auto attrs = call.attrs.As<FusedConvAttrs>();
  const auto like = [](const Dims& shape, bool present = true) {
    return TensorArg{nullptr, shape, ContiguousStrides(shape), DType::kFloat32, present};
  };
  const TensorArg input = like(call.attrs.List(0));
  const TensorArg output = like(call.attrs.List(1));
  const TensorArg bias = like({output.shape[1]}, attrs.has_bias);
  return use({call.stream,
              attrs.conv,
              {&input, &call.in[0], &output},
              bias,
              kConvOutput,
              true,
              attrs.has_addend ? &output : nullptr,
              attrs.relu,
              true});
}

const CpuKernel kFusedConv("conv2d_fused",
                           {.run =
                                [](const KernelCall& call) {
                                  Require(WithFusedProblem(call, ConvolveInFloat32),
                                          "the number of threads changed during the call");
                                },
                            .packed = PackedUse::kProduces,
                            .overwrites = 0b1000,
                            .accepts =
                                [](const KernelCall& call) {
                                  return call.in[0].numel() > 0 &&
                                         WithFusedProblem(call, OneDnnCanConvolve);
                                }});
const CpuKernel kPackWeight("conv2d_pack_weight",
                            {.run =
                                 [](const KernelCall& call) {
                                   WithServedProblem(call, [&](const ConvProblem& problem) {
                                     PackWeightForOneDnn(problem, call.out[0]);
                                   });
                                 },
                             .accepts =
                                 [](const KernelCall& call) {
                                   return WithServedProblem(call, [&](const ConvProblem& problem) {
                                     ConvProblem plain = problem;
                                     plain.packed_weight = false;
                                     return !OwnMethod(plain) &&
                                            OneDnnCanPackWeight(problem, call.out[0]);
                                   });
                                 }});
const CpuKernel kConv(
    "conv2d",
    [](const KernelCall& c) { Convolve(c, {&c.in[0], &c.in[1], &c.out[0]}, kConvOutput); },
    PackedUse::kProduces);
const CpuKernel kInputGrad(
    "conv2d_input_grad",
    [](const KernelCall& c) { Convolve(c, {&c.out[0], &c.in[1], &c.in[0]}, kConvInput); },
    PackedUse::kProduces);
const CpuKernel kWeightGrad(
    "conv2d_weight_grad",
    [](const KernelCall& c) { Convolve(c, {&c.in[0], &c.out[0], &c.in[1]}, kConvWeight); },
    PackedUse::kReads);

}  // namespace
}  // namespace oneflow::cpu
