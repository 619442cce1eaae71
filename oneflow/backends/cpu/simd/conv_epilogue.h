#pragma once

#include "oneflow/backends/cpu/conv_loops.h"
#include "oneflow/backends/cpu/simd/vector_math.h"

namespace oneflow::cpu::ONEFLOW_ISA {

// Stores the result that lies `offset` floats into its block. A NaN passes the ReLU.
[[gnu::always_inline]] inline void Finish(float* block, int64_t offset, Vector<float> value,
                                          const ConvEpilogue& epilogue) {
  using V = Vector<float>;
  if (epilogue.bias) value = value + V::Load(epilogue.bias);
  if (epilogue.addend) value = value + V::Load(epilogue.addend + offset);
  if (epilogue.relu) value = Select(value < 0, V(0), value);
  value.Store(block + offset);
}

}  // namespace oneflow::cpu::ONEFLOW_ISA
