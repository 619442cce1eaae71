#pragma once

#include "oneflow/dispatch/kernel.h"
#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/dispatch/staging.h"

namespace oneflow::cpu {

struct ConvProblem {
  // As an output if it is the one that is computed, and otherwise as an input.
  Staged Stage(ConvRole role, DType dtype, const Layout& layout) const {
    return role == computed ? Staged::Output(stream, *tensors[role], dtype, layout)
                            : Staged::Input(stream, *tensors[role], dtype, layout);
  }
  // The bias, shaped to broadcast over the output.
  TensorArg BiasOfPixels() const {
    return {bias.data, {bias.shape[0], 1, 1}, {bias.strides[0], 0, 0}, bias.dtype};
  }

  Stream& stream;
  ConvAttrs attrs;
  std::array<const TensorArg*, 3> tensors;  // By ConvRole. None is empty.
  const TensorArg& bias;                    // May be present only when computing the output.
  ConvRole computed;

  // For a graph's fused call, which ConvolveWithGemm cannot run. See FusedConvAttrs.
  bool fused = false;
  const TensorArg* addend = nullptr;
  bool relu = false;
  bool packed_weight = false;
};

// OneFlow's own methods, in float32. Each is for the problems that suit it.
bool SuitsWinograd(const ConvProblem& problem);
void ConvolveWithWinograd(const ConvProblem& problem);
bool SuitsPatches(const ConvProblem& problem);
void ConvolveWithPatches(const ConvProblem& problem);
bool SuitsDepthwise(const ConvProblem& problem);
void ConvolveDepthwise(const ConvProblem& problem);

// In float32. False if oneDNN has nothing better than its reference code for this problem.
bool ConvolveWithOneDnn(const ConvProblem& problem);

// These two read no data.
bool OneDnnCanConvolve(const ConvProblem& problem);
// False too if `packed` is too small for the form in which oneDNN wants the weight.
bool OneDnnCanPackWeight(const ConvProblem& problem, const TensorArg& packed);
void PackWeightForOneDnn(const ConvProblem& problem, const TensorArg& packed);

// Unfolds each image into a matrix and multiplies. For every floating-point dtype and geometry.
void ConvolveWithGemm(const ConvProblem& problem);

}  // namespace oneflow::cpu
