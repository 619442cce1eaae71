#include "oneflow/backends/cpu/loops.h"
#include "oneflow/backends/cpu/simd/vector_math.h"

namespace oneflow::cpu::ONEFLOW_ISA {
namespace {

#if defined(__AVX2__)
using Tag = hn::ScalableTag<uint64_t>;
constexpr int64_t kLanes = hn::MaxLanes(Tag());

// Philox for a vector of positions. Each word is the low half of a lane, and the rest is ignored.
void PhiloxLanes(uint32_t* out, RandomKey key, uint64_t first) {
  const auto all = [](uint64_t value) { return hn::Set(Tag(), value); };
  const auto times = [&](auto words, uint32_t factor) {
    const hn::ScalableTag<uint32_t> halves;
    return hn::MulEven(hn::BitCast(halves, words), hn::BitCast(halves, all(factor)));
  };
  auto a = hn::Iota(Tag(), 0) + all(first);
  auto b = hn::ShiftRight<32>(a);
  auto c = all(key.draw);
  auto d = hn::ShiftRight<32>(c);
#pragma GCC unroll 10
  for (uint64_t round = 0; round < kPhiloxRounds; ++round) {
    const auto from_a = times(a, kPhiloxFactorA);
    const auto from_c = times(c, kPhiloxFactorC);
    a = hn::ShiftRight<32>(from_c) ^ b ^ all(key.seed + round * kPhiloxLowStep);
    b = from_c;
    c = hn::ShiftRight<32>(from_a) ^ d ^ all((key.seed >> 32) + round * kPhiloxHighStep);
    d = from_a;
  }
  const auto joined = [&](auto low, auto high) {
    return (low & all(UINT32_MAX)) | hn::ShiftLeft<32>(high);
  };
  uint64_t pairs[2 * kLanes];
  hn::StoreInterleaved2(joined(a, b), joined(c, d), Tag(), pairs);
  std::memcpy(out, pairs, sizeof(pairs));
}
#endif

void PhiloxRange(uint32_t* out, RandomKey key, uint64_t first, int64_t positions) {
  int64_t i = 0;
#if defined(__AVX2__)
  for (; i + kLanes <= positions; i += kLanes) PhiloxLanes(out + 4 * i, key, first + i);
#endif
  for (; i < positions; ++i) {
    const std::array<uint32_t, 4> words = Philox(key, first + i);
    for (int j = 0; j < 4; ++j) out[4 * i + j] = words[j];
  }
}

}  // namespace

constinit const RandomLoops kRandomLoops{PhiloxRange};

}  // namespace oneflow::cpu::ONEFLOW_ISA
