#pragma once

#include <dlfcn.h>
#include <emulated_device.h>
#include <emulator.h>
#include <library_types.h>

#include <array>
#include <vector>

// What the stand-ins of NVIDIA's libraries share. They compute in double, on dense copies.
namespace oneflow::emulator {

// The library's own function, which a stand-in of the same name hides.
template <class Function>
Function* Real(const char* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen(library, RTLD_LAZY), name));
}

inline int64_t SizeOf(cudaDataType type) {
  if (type == CUDA_R_64F) return 8;
  return type == CUDA_R_32F ? 4 : 2;
}

inline double Read(const void* base, cudaDataType type, int64_t index) {
  if (type == CUDA_R_32F) return static_cast<const float*>(base)[index];
  if (type == CUDA_R_64F) return static_cast<const double*>(base)[index];
  const uint16_t bits = static_cast<const uint16_t*>(base)[index];
  return type == CUDA_R_16F ? FromFloat16(bits) : std::bit_cast<float>(uint32_t{bits} << 16);
}

inline void Write(void* base, cudaDataType type, int64_t index, double value) {
  const auto single = static_cast<float>(value);
  const auto word = std::bit_cast<uint32_t>(single);
  if (type == CUDA_R_64F) {
    static_cast<double*>(base)[index] = value;
  } else if (type == CUDA_R_32F) {
    static_cast<float*>(base)[index] = single;
  } else if (type == CUDA_R_16F) {
    static_cast<uint16_t*>(base)[index] = ToFloat16(single);
  } else {
    static_cast<uint16_t*>(base)[index] =
        std::isnan(single) ? 0x7fc0U : (word + 0x7fffU + (word >> 16 & 1U)) >> 16;
  }
}

inline double Dot(const double* a, const double* b, int64_t count) {
  std::array<double, 8> sums{};
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
#pragma GCC unroll 8
    for (int lane = 0; lane < 8; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  double total = sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
  for (; i < count; ++i) total += a[i] * b[i];
  return total;
}

}  // namespace oneflow::emulator
