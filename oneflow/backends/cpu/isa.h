#pragma once

#include <cstdint>

namespace oneflow::cpu {

enum class Isa : uint8_t { kBaseline, kAvx2, kAvx512 };

// The widest that this CPU has, capped by the environment variable ONEFLOW_CPU_ISA.
Isa DetectIsa();
const char* NameOf(Isa isa);

inline Isa ActiveIsa() {
  static const Isa isa = DetectIsa();
  return isa;
}

// The channels in a block of packed storage: one vector of floats. 0: this CPU does not pack.
inline int ChannelBlock() {
  if (ActiveIsa() == Isa::kBaseline) return 0;
  return ActiveIsa() == Isa::kAvx512 ? 16 : 8;
}

}  // namespace oneflow::cpu
