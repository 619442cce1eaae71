#pragma once

// Note [Portable kernels]: device code is compiled by nvcc, some of it by NVRTC, and all of it by a
// C++ compiler for the emulator. So it uses Launch() and grid-stride loops, takes its shared memory
// from SharedMemory(), has no inline PTX outside this file, and no block that waits for another.

#if defined(__CUDACC_RTC__)
using int8_t = signed char;
using uint8_t = unsigned char;
using int16_t = short;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long;
using uint64_t = unsigned long;
#elif defined(__CUDACC__)
#include <cstdint>
#else
#include <emulated_device.h>
#endif

namespace oneflow::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kAllLanes = 0xffffffffU;

#if defined(__CUDACC__)

// The bytes that the launch asked for, uninitialised.
template <class T>
__device__ T* SharedMemory() {
  extern __shared__ __align__(16) unsigned char shared_bytes[];
  return reinterpret_cast<T*>(shared_bytes);
}

__device__ inline float FromFloat16(uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ inline uint16_t ToFloat16(float value) {
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// Where the hardware would fault, the emulator does.
template <class T>
__device__ T* Aligned(T* pointer) {
  return pointer;
}

#else

using emulator::Aligned;
using emulator::FromFloat16;
using emulator::SharedMemory;
using emulator::ToFloat16;

#endif

__device__ inline float FromBFloat16(uint16_t bits) {
  return __uint_as_float(uint32_t{bits} << 16);
}

__device__ inline uint16_t ToBFloat16(float value) {
  const uint32_t word = __float_as_uint(value);
  return static_cast<uint16_t>(
      (word & 0x7fffffffU) > 0x7f800000U ? 0x7fc0U : (word + 0x7fffU + ((word >> 16) & 1U)) >> 16);
}

// The position of this thread in a grid-stride loop, and the loop's step.
__device__ inline int64_t FirstItem() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int64_t ItemStep() { return int64_t{gridDim.x} * blockDim.x; }

}  // namespace oneflow::cuda
