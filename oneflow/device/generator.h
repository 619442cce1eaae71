#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "oneflow/base/ref.h"
#include "oneflow/device/device.h"

namespace oneflow {

// Names the random numbers of one op call.
struct RandomKey {
  uint64_t seed = 0;
  uint64_t draw = 0;
};

inline constexpr int kPhiloxRounds = 10;
inline constexpr uint32_t kPhiloxFactorA = 0xD2511F53U;
inline constexpr uint32_t kPhiloxFactorC = 0xCD9E8D57U;
// What each round adds to the halves of the seed.
inline constexpr uint32_t kPhiloxLowStep = 0x9E3779B9U;
inline constexpr uint32_t kPhiloxHighStep = 0xBB67AE85U;

// Philox4x32-10. The numbers are a pure function of the key and their position, so they do not
// depend on which thread or device computes them.
[[gnu::always_inline]] constexpr std::array<uint32_t, 4> Philox(RandomKey key, uint64_t position) {
  auto a = static_cast<uint32_t>(position);
  auto b = static_cast<uint32_t>(position >> 32);
  auto c = static_cast<uint32_t>(key.draw);
  auto d = static_cast<uint32_t>(key.draw >> 32);
  auto low_key = static_cast<uint32_t>(key.seed);
  auto high_key = static_cast<uint32_t>(key.seed >> 32);
#if !defined(__CUDACC__)
#pragma GCC unroll 10
#endif
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t first = uint64_t{kPhiloxFactorA} * a;
    const uint64_t second = uint64_t{kPhiloxFactorC} * c;
    a = static_cast<uint32_t>(second >> 32) ^ b ^ low_key;
    b = static_cast<uint32_t>(second);
    c = static_cast<uint32_t>(first >> 32) ^ d ^ high_key;
    d = static_cast<uint32_t>(first);
    low_key += kPhiloxLowStep;
    high_key += kPhiloxHighStep;
  }
  return {a, b, c, d};
}

// A seed, and a count of the random ops that have drawn from it.
class Generator : public RefCounted {
 public:
  static constexpr uint64_t kDefaultSeed = 67280421310721;

  explicit Generator(Device device, uint64_t seed = kDefaultSeed) : device_(device), seed_(seed) {}

  Device device() const { return device_; }
  RandomKey state() const { return {seed_, draws_}; }
  void SetState(RandomKey state) {
    seed_ = state.seed;
    draws_ = state.draw;
  }
  RandomKey Draw() { return {seed_, draws_++}; }

 private:
  Device device_;
  std::atomic<uint64_t> seed_;
  std::atomic<uint64_t> draws_{0};
};

}  // namespace oneflow
