#include "oneflow/backends/cpu/conv.h"
#include "oneflow/backends/cpu/staging.h"

namespace oneflow::cpu {
namespace {

void Convolve(const KernelCall& call, const std::array<const TensorArg*, 3>& tensors,
              ConvRole computed) {
  const TensorArg absent;
  const ConvProblem problem{call.stream, call.attrs.As<ConvAttrs>(), tensors,
                            computed == kConvOutput ? call.in[2] : absent, computed};
  if (tensors[kConvInput]->numel() == 0) {
    Fill(call.out[0], 0);
  } else if (call.out[0].dtype == DType::kFloat64 || !ConvolveWithOneDnn(problem)) {
    ConvolveWithGemm(problem);
  }
}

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
