#include "oneflow/backends/cpu/isa.h"

#include <cstdlib>
#include <string_view>

namespace oneflow::cpu {
namespace {

Isa WidestSupported() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("x86-64-v4")) return Isa::kAvx512;
  if (__builtin_cpu_supports("x86-64-v3")) return Isa::kAvx2;
#endif
  return Isa::kBaseline;
}

}  // namespace

const char* NameOf(Isa isa) {
  if (isa == Isa::kBaseline) return "baseline";
  return isa == Isa::kAvx2 ? "avx2" : "avx512";
}

Isa DetectIsa() {
  const Isa widest = WidestSupported();
  const char* cap = std::getenv("ONEFLOW_CPU_ISA");
  for (const Isa isa : {Isa::kBaseline, Isa::kAvx2}) {
    if (cap && std::string_view(cap) == NameOf(isa) && isa < widest) return isa;
  }
  return widest;
}

}  // namespace oneflow::cpu
