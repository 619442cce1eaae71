#pragma once

#include "oneflow/backends/cuda/platform.cuh"
#include "oneflow/base/dtype.h"

// Reads and writes elements whose dtype is known only at run time. The choice is the same for all
// threads, so it costs little beside the memory access, and one kernel serves every dtype.
namespace oneflow::cuda {

template <class To, class From>
__device__ To Narrowed(From value) {
  // Through a wider integer, so that values out of range wrap as they do on the CPU.
  if constexpr (From(1) / 2 != 0) return static_cast<To>(static_cast<int32_t>(value));
  return static_cast<To>(value);
}

// T is float, double or int64_t.
template <class T>
__device__ T Load(const void* address, DType dtype) {
  if (dtype == DType::kFloat32) return static_cast<T>(*static_cast<const float*>(address));
  switch (dtype) {
    case DType::kBool:
      return static_cast<T>(*static_cast<const uint8_t*>(address) != 0);
    case DType::kUInt8:
      return static_cast<T>(*static_cast<const uint8_t*>(address));
    case DType::kInt8:
      return static_cast<T>(
          *static_cast<const int8_t*>(address));  // NOLINT(bugprone-signed-char-misuse): a number.
    case DType::kInt16:
      return static_cast<T>(*static_cast<const int16_t*>(address));
    case DType::kInt32:
      return static_cast<T>(*static_cast<const int32_t*>(address));
    case DType::kInt64:
      return static_cast<T>(*static_cast<const int64_t*>(address));
    case DType::kFloat16:
      return static_cast<T>(FromFloat16(*static_cast<const uint16_t*>(address)));
    case DType::kBFloat16:
      return static_cast<T>(FromBFloat16(*static_cast<const uint16_t*>(address)));
    default:
      return static_cast<T>(*static_cast<const double*>(address));
  }
}

template <class T>
__device__ void Store(void* address, DType dtype, T value) {
  switch (dtype) {
    case DType::kFloat32:
      *static_cast<float*>(address) = static_cast<float>(value);
      break;
    case DType::kBool:
      *static_cast<uint8_t*>(address) = value != 0 ? 1 : 0;
      break;
    case DType::kUInt8:
    case DType::kInt8:
      *static_cast<uint8_t*>(address) = Narrowed<uint8_t>(value);
      break;
    case DType::kInt16:
      *static_cast<int16_t*>(address) = Narrowed<int16_t>(value);
      break;
    case DType::kInt32:
      *static_cast<int32_t*>(address) = static_cast<int32_t>(value);
      break;
    case DType::kInt64:
      *static_cast<int64_t*>(address) = static_cast<int64_t>(value);
      break;
    case DType::kFloat16:
      *static_cast<uint16_t*>(address) = ToFloat16(static_cast<float>(value));
      break;
    case DType::kBFloat16:
      *static_cast<uint16_t*>(address) = ToBFloat16(static_cast<float>(value));
      break;
    default:
      *static_cast<double*>(address) = static_cast<double>(value);
  }
}

// The value that an element of `dtype`, which computes in T, would hold.
template <class T>
__device__ T RoundedTo(DType dtype, T value) {
  if constexpr (T(1) / 2 != 0) {
    if (dtype == DType::kFloat16) return FromFloat16(ToFloat16(static_cast<float>(value)));
    return dtype == DType::kBFloat16 ? FromBFloat16(ToBFloat16(static_cast<float>(value))) : value;
  } else {
    if (dtype == DType::kUInt8) return static_cast<uint8_t>(value);
    if (dtype == DType::kInt8)
      return static_cast<int8_t>(value);  // NOLINT(bugprone-signed-char-misuse): a number.
    if (dtype == DType::kInt16) return static_cast<int16_t>(value);
    return dtype == DType::kInt32 ? static_cast<int32_t>(value) : value;
  }
}

// Neighbouring elements that move in one instruction.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Pack {
  T at[kCount];
};

inline constexpr int kQuad = 4;
using Quad = Pack<float, kQuad>;

// Four elements of float32, float16, bfloat16 or bool, aligned to their joint size. Fetching is
// apart from decoding, so that a kernel can have the loads of all its operands in flight together.
struct RawQuad {
  __device__ static RawQuad Fetch(const void* base, DType dtype, int64_t index) {
    RawQuad raw{};
    if (dtype == DType::kFloat32) {
      raw.words = *Aligned(static_cast<const Pack<uint32_t, 4>*>(base) + index);
    } else if (dtype == DType::kBool) {
      raw.words.at[0] = *Aligned(static_cast<const uint32_t*>(base) + index);
    } else {
      const Pack<uint32_t, 2> pair = *Aligned(static_cast<const Pack<uint32_t, 2>*>(base) + index);
      raw.words.at[0] = pair.at[0];
      raw.words.at[1] = pair.at[1];
    }
    return raw;
  }

  __device__ Quad Decode(DType dtype) const {
    Quad quad;
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      const auto half = static_cast<uint16_t>(words.at[i / 2] >> (i % 2 * 16));
      if (dtype == DType::kFloat32) {
        quad.at[i] = __uint_as_float(words.at[i]);
      } else if (dtype == DType::kBool) {
        quad.at[i] = (words.at[0] >> (8 * i) & 0xffU) != 0 ? 1.0F : 0.0F;
      } else {
        quad.at[i] = dtype == DType::kFloat16 ? FromFloat16(half) : FromBFloat16(half);
      }
    }
    return quad;
  }

  Pack<uint32_t, 4> words;
};

__device__ inline Quad LoadQuad(const void* base, DType dtype, int64_t index) {
  return RawQuad::Fetch(base, dtype, index).Decode(dtype);
}

__device__ inline void StoreQuad(void* base, DType dtype, int64_t index, const Quad& quad) {
  if (dtype == DType::kFloat32) {
    *Aligned(static_cast<Quad*>(base) + index) = quad;
  } else if (dtype == DType::kBool) {
    Pack<uint8_t, kQuad> bytes;
#pragma unroll
    for (int i = 0; i < kQuad; ++i) bytes.at[i] = quad.at[i] != 0 ? 1 : 0;
    *Aligned(static_cast<Pack<uint8_t, kQuad>*>(base) + index) = bytes;
  } else {
    Pack<uint16_t, kQuad> halves;
#pragma unroll
    for (int i = 0; i < kQuad; ++i)
      halves.at[i] = dtype == DType::kFloat16 ? ToFloat16(quad.at[i]) : ToBFloat16(quad.at[i]);
    *Aligned(static_cast<Pack<uint16_t, kQuad>*>(base) + index) = halves;
  }
}

}  // namespace oneflow::cuda
