#pragma once

#include "oneflow/backends/cpu/simd/vector_math.h"

namespace oneflow::cpu::ONEFLOW_ISA {

// Transposes a square of float vectors. `to(i)` and `from(i)` give the address of each.
[[gnu::always_inline]] inline void TransposeSquare(const auto& to, const auto& from) {
  using V = Vector<float>;
  constexpr int64_t kLanes = V::kLanes;
#if defined(__AVX2__)
  using Raw = decltype(hn::Zero(V::Tag()).raw);
  Raw rows[kLanes];
#pragma GCC unroll 16
  for (int64_t i = 0; i < kLanes; ++i) rows[i] = V::Load(from(i)).raw.raw;
  // Each round interleaves the first half of the rows with the second.
#pragma GCC unroll 4
  for (int round = 0; round < (kLanes == 16 ? 4 : 3); ++round) {
    Raw mixed[kLanes];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kLanes / 2; ++i) {
      const Raw a = rows[i];
      const Raw b = rows[i + kLanes / 2];
#if defined(__AVX512F__)
      mixed[2 * i] =
          __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      mixed[2 * i + 1] = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29,
                                                 14, 30, 15, 31);
#else
      mixed[2 * i] = __builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
      mixed[2 * i + 1] = __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15);
#endif
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kLanes; ++i) rows[i] = mixed[i];
  }
#pragma GCC unroll 16
  for (int64_t i = 0; i < kLanes; ++i) V(hn::Vec<V::Tag>{rows[i]}).Store(to(i));
#else
  for (int64_t i = 0; i < kLanes; ++i) {
    for (int64_t j = 0; j < kLanes; ++j) to(i)[j] = from(j)[i];
  }
#endif
}

}  // namespace oneflow::cpu::ONEFLOW_ISA
