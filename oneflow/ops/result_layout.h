#pragma once

#include "oneflow/tensor/tensor.h"

namespace oneflow::ops {

// Dense strides for the result of a pointwise op, with its dimensions nested as those of the
// inputs are. Earlier inputs decide first. Absent inputs are skipped.
Dims ResultStrides(const Dims& shape, TensorSpan inputs);

inline MemoryFormat FormatOf(const Tensor& tensor) {
  return SuggestedFormat(tensor.shape(), tensor.strides());
}

}  // namespace oneflow::ops
