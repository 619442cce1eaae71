#pragma once

#include "oneflow/backends/cuda/kernel_registration.h"
#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::cuda {

// One of the three tensors is computed from the other two. None is empty.
struct ConvProblem {
  Stream& stream;
  ConvAttrs attrs;
  std::array<const TensorArg*, 3> tensors;  // By role.
  ConvRole computed;
};

// False, with nothing written, if cuDNN has no engine for it that the settings allow.
bool ConvolveWithCudnn(const ConvProblem& problem);

}  // namespace oneflow::cuda
