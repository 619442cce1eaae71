#include "oneflow/backends/cpu/loops.h"

namespace oneflow::cpu::ONEFLOW_ISA {
namespace {

void PhiloxRange(uint32_t* out, RandomKey key, uint64_t first, int64_t positions) {
  for (int64_t i = 0; i < positions; ++i) {
    const std::array<uint32_t, 4> words = Philox(key, first + i);
    for (int j = 0; j < 4; ++j) out[4 * i + j] = words[j];
  }
}

}  // namespace

constinit const RandomLoops kRandomLoops{PhiloxRange};

}  // namespace oneflow::cpu::ONEFLOW_ISA
