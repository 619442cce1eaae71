#pragma once

#include <bit>
#include <vector>

#include "oneflow/base/attrs.h"
#include "oneflow/dispatch/pointwise.h"

// The attributes of "fused_pointwise": pointwise calls of one shape and one floating-point compute
// dtype, which a kernel runs together on each block of elements.
namespace oneflow::pointwise {

inline constexpr int64_t kMaxInstructions = 24;
inline constexpr int64_t kMaxProgramInputs = 24;

struct Instruction {
  static constexpr int64_t kNone = -1;

  int64_t functor;  // In the order of AllFunctors.
  int64_t variant;
  PointwiseAttrs attrs;
  // What each slot reads. The kernel's inputs are numbered first, then the instructions' results.
  std::array<int64_t, kNumSlots> sources;
  // The output that receives the result. The last instruction's is 0.
  int64_t output;
};

using InstructionWords = std::array<int64_t, sizeof(Instruction) / sizeof(int64_t)>;

inline Attrs EncodeProgram(const std::vector<Instruction>& program) {
  Dims words;
  for (const Instruction& instruction : program) {
    const auto some = std::bit_cast<InstructionWords>(instruction);
    words.append(some.begin(), some.end());
  }
  return Attrs(words);
}

inline std::vector<Instruction> DecodeProgram(const Attrs& attrs) {
  const Dims words = attrs.List();
  std::vector<Instruction> program(words.size() / InstructionWords().size());
  std::memcpy(static_cast<void*>(program.data()), words.data(), words.size() * sizeof(int64_t));
  return program;
}

}  // namespace oneflow::pointwise
