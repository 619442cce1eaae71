#pragma once

#include <string>

#include "oneflow/base/dtype.h"
#include "oneflow/dispatch/pointwise_program.h"

namespace oneflow::cuda {

// What the code of a fused group depends on. Its operands are the outputs, then the inputs.
struct FusedGroup {
  std::vector<pointwise::Instruction> instructions;
  std::vector<DType> dtypes;  // Of each operand.
  size_t num_outputs;
  int walk_operands;
  bool has_quads;
  uint64_t repeated;  // The operands of which a quad is one element four times. One bit each.
};

// The kernels "Walked" and, if the group has quads, "Quads", whose walk visits every fourth
// element. Both take a Walk and an array of words: for each instruction its
// PointwiseAttrs::scalars.
std::string SourceOf(const FusedGroup& group);

}  // namespace oneflow::cuda
