#pragma once

// What nvcc gives device code, for a C++ compiler. See Note [Portable kernels].

#include <cuda_runtime_api.h>
#include <math.h>  // NOLINT(modernize-deprecated-headers): this one has the global float overloads.

#include <bit>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <stdexcept>
#include <tuple>
#include <type_traits>
#include <utility>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): CUDA's names.
#undef __host__
#undef __device__
#undef __global__
#undef __forceinline__
#undef __noinline__
#undef __launch_bounds__
#undef __grid_constant__
#undef __shared__  // Left undefined, since it could not be poisoned.
#define __host__
#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __grid_constant__

// One thread of one kernel runs at a time in the whole process.
inline uint3 threadIdx;
inline uint3 blockIdx;
inline dim3 blockDim;
inline dim3 gridDim;
inline constexpr int warpSize = 32;
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace oneflow::emulator {

// What cudaLaunchKernel takes the address of.
class Entry {
 public:
  template <class... Parameters>
  explicit Entry(void (*kernel)(Parameters...))
      : kernel_(reinterpret_cast<Erased>(kernel)), bind_(BindAs<Parameters...>) {
    static_assert((std::is_trivially_copyable_v<Parameters> && ...), "a launch copies mere bytes");
    ((bytes_ += (alignof(Parameters) - bytes_ % alignof(Parameters)) % alignof(Parameters) +
                sizeof(Parameters)),
     ...);
  }

  // One thread's work, with its own copy of the arguments.
  std::function<void()> Bind(void** arguments) const { return bind_(kernel_, arguments); }
  size_t argument_bytes() const { return bytes_; }

 private:
  using Erased = void (*)();

  template <class... Parameters>
  static std::function<void()> BindAs(Erased erased, void** arguments) {
    const auto kernel = reinterpret_cast<void (*)(Parameters...)>(erased);
    return [&]<size_t... kIndices>(std::index_sequence<kIndices...>) {
      return std::bind_front(kernel, *static_cast<const Parameters*>(arguments[kIndices])...);
    }(std::index_sequence_for<Parameters...>());
  }

  Erased kernel_;
  std::function<void()> (*bind_)(Erased, void**);
  size_t bytes_ = 0;
};

void* SharedBytes();

template <class T>
T* SharedMemory() {
  return static_cast<T*>(SharedBytes());
}

template <class T>
T* Aligned(T* pointer) {
  if (reinterpret_cast<uintptr_t>(pointer) % alignof(T) != 0)
    throw std::runtime_error("a kernel used a misaligned address");
  return pointer;
}

inline float FromFloat16(uint16_t bits) {
  // The product moves the exponent, and so makes subnormal numbers normal.
  const uint32_t shifted = (bits & 0x7fffU) << 13;
  const float size = shifted >= 0x0f800000U ? std::bit_cast<float>(shifted | 0x7f800000U)
                                            : std::bit_cast<float>(shifted) * 0x1p112F;
  return (bits & 0x8000U) != 0 ? -size : size;
}
inline uint16_t ToFloat16(float value) {
  return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
}

// Waits for the whole block. Returns how many threads voted yes.
int MeetBlock(bool vote);

struct Exchange {
  uint64_t value;   // That of the source lane.
  unsigned ballot;  // The lanes whose value is not 0.
};
// Waits for the lanes of `mask`.
Exchange MeetWarp(unsigned mask, uint64_t value, int source);
int Lane();

template <class T>
T Shuffle(unsigned mask, T value, int source) {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "CUDA shuffles only numbers");
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  bits = MeetWarp(mask, bits, source).value;
  std::memcpy(&value, &bits, sizeof(T));
  return value;
}

template <class T, class... Types>
concept OneOf = (std::is_same_v<T, Types> || ...);

template <class T>
T Swap(T* address, T value) {
  return std::exchange(*Aligned(address), value);
}

}  // namespace oneflow::emulator

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): CUDA's names.
inline void __syncthreads() { oneflow::emulator::MeetBlock(false); }
inline int __syncthreads_count(int vote) { return oneflow::emulator::MeetBlock(vote != 0); }
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0 ? 1 : 0; }
inline int __syncthreads_and(int vote) {
  return oneflow::emulator::MeetBlock(vote == 0) == 0 ? 1 : 0;
}
inline unsigned __ballot_sync(unsigned mask, int vote) {
  return oneflow::emulator::MeetWarp(mask, vote != 0 ? 1 : 0, oneflow::emulator::Lane()).ballot;
}
inline void __syncwarp(unsigned mask = ~0U) { __ballot_sync(mask, 0); }
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0 ? 1 : 0; }
inline int __all_sync(unsigned mask, int vote) {
  return __ballot_sync(mask, vote == 0 ? 1 : 0) == 0 ? 1 : 0;
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  return oneflow::emulator::Shuffle(mask, value,
                                    (oneflow::emulator::Lane() & -width) | (source & (width - 1)));
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  const int lane = oneflow::emulator::Lane();
  const int step = static_cast<int>(delta % warpSize);
  return oneflow::emulator::Shuffle(mask, value, lane % width >= step ? lane - step : lane);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  const int lane = oneflow::emulator::Lane();
  const int step = static_cast<int>(delta % warpSize);
  return oneflow::emulator::Shuffle(mask, value, lane % width + step < width ? lane + step : lane);
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flips, int width = warpSize) {
  const int lane = oneflow::emulator::Lane();
  const int source = lane ^ (flips % warpSize);
  return oneflow::emulator::Shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane);
}

// As in CUDA, int64_t and uint64_t, which are long, have no atomics.
#define ONEFLOW_ATOMIC(name, result, ...)                                                \
  template <class T>                                                                     \
    requires oneflow::emulator::OneOf<T, int, unsigned, unsigned long long, __VA_ARGS__> \
  T name(T* address, std::type_identity_t<T> value) {                                    \
    const T old = *address;                                                              \
    return oneflow::emulator::Swap<T>(address, result);                                  \
  }
ONEFLOW_ATOMIC(atomicAdd, old + value, float, double)
ONEFLOW_ATOMIC(atomicMin, value < old ? value : old, long long)
ONEFLOW_ATOMIC(atomicMax, value > old ? value : old, long long)
ONEFLOW_ATOMIC(atomicAnd, old& value, long long)
ONEFLOW_ATOMIC(atomicOr, old | value, long long)
ONEFLOW_ATOMIC(atomicXor, old ^ value, long long)
#undef ONEFLOW_ATOMIC
template <oneflow::emulator::OneOf<int, unsigned> T>
T atomicSub(T* address, std::type_identity_t<T> value) {
  return oneflow::emulator::Swap<T>(address, *address - value);
}
template <oneflow::emulator::OneOf<int, unsigned, unsigned long long, float> T>
T atomicExch(T* address, std::type_identity_t<T> value) {
  return oneflow::emulator::Swap(address, value);
}
template <oneflow::emulator::OneOf<int, unsigned, unsigned long long, unsigned short> T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return oneflow::emulator::Swap(address, *address == expected ? value : *address);
}
inline unsigned atomicInc(unsigned* address, unsigned last) {
  return oneflow::emulator::Swap(address, *address >= last ? 0 : *address + 1);
}

inline void __threadfence_block() {}
inline void __threadfence() {}
inline void __threadfence_system() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
template <class T>
T __ldg(const T* address) {
  return *oneflow::emulator::Aligned(address);
}

inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline float __int_as_float(int bits) { return std::bit_cast<float>(bits); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline int __float_as_int(float value) { return std::bit_cast<int>(value); }
inline double __longlong_as_double(long long bits) { return std::bit_cast<double>(bits); }
inline long long __double_as_longlong(double value) { return std::bit_cast<long long>(value); }
inline unsigned __umulhi(unsigned a, unsigned b) {
  return static_cast<unsigned>(uint64_t{a} * b >> 32);
}
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned long long>(static_cast<__uint128_t>(a) * b >> 64);
}
inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __clz(int bits) { return std::countl_zero(static_cast<unsigned>(bits)); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }

inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float rsqrt(float x) { return rsqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }

inline double erfinv(double y) {
  const double size = fabs(y);
  if (!(size < 1)) return size == 1 ? y * INFINITY : NAN;
  // Newton's method: on erf near 0, and in the tail on log(erfc), which is nearly a parabola.
  double x = size < 0.5 ? size : sqrt(-log(1 - size));
  for (int step = 0; step < 8; ++step) {
    const double slope = M_2_SQRTPI * exp(-x * x);
    x += (size < 0.5 ? size - erf(x) : log(erfc(x) / (1 - size)) * erfc(x)) / slope;
  }
  return copysign(x, y);
}
inline float erfinvf(float y) { return static_cast<float>(erfinv(double{y})); }
inline float erfinv(float y) { return erfinvf(y); }

// Like fmin and fmax, these drop a NaN.
template <class T>
  requires std::is_arithmetic_v<T>
T min(T a, T b) {
  return b < a || a != a ? b : a;  // NOLINT(misc-redundant-expression)
}
template <class T>
  requires std::is_arithmetic_v<T>
T max(T a, T b) {
  return b > a || a != a ? b : a;  // NOLINT(misc-redundant-expression)
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
