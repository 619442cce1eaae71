#pragma once

#include "oneflow/backends/cuda/platform.cuh"

namespace oneflow::cuda {

// Divides numbers below 2^31 by a fixed one, with a multiplication.
struct Divisor {
  Divisor() = default;
  __host__ __device__ explicit Divisor(uint32_t divisor) : value(divisor), shift(0) {
    while ((uint64_t{1} << shift) < value) ++shift;
    magic = static_cast<uint32_t>((((uint64_t{1} << shift) - value) << 32) / value + 1);
  }
  __device__ uint32_t Quotient(uint32_t number) const {
    return (__umulhi(number, magic) + number) >> shift;
  }

  uint32_t value;
  uint32_t magic;
  uint32_t shift;
};

inline constexpr int kMaxWalkRank = 6;

// Finds, for each of fewer than 2^31 positions, the element of several tensors. ForEachWalk makes
// them.
template <int kOperands>
struct Walk {
  struct Addresses {
    char* of[kOperands];
  };

  __device__ Addresses At(int64_t position) const {
    Addresses addresses;
#pragma unroll
    for (int k = 0; k < kOperands; ++k) addresses.of[k] = bases[k];
    auto rest = static_cast<uint32_t>(position);
#pragma unroll
    for (int axis = 0; axis < kMaxWalkRank; ++axis) {
      if (axis == rank) break;
      const uint32_t outer = sizes[axis].Quotient(rest);
      const int64_t index = rest - outer * sizes[axis].value;
      rest = outer;
#pragma unroll
      for (int k = 0; k < kOperands; ++k) addresses.of[k] += index * strides[axis][k];
    }
    return addresses;
  }

  char* bases[kOperands];
  int64_t strides[kMaxWalkRank][kOperands];  // In bytes. Axis 0 is the innermost.
  Divisor sizes[kMaxWalkRank];
  int rank;
  int64_t count;
};

}  // namespace oneflow::cuda
