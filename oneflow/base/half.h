#pragma once

#include <bit>
#include <cstdint>

namespace oneflow {

// The two 16-bit floats are storage formats: all arithmetic happens in float. The conversions
// round to nearest even and only select, never branch, so that loops over them vectorise.

struct Float16 {
  uint16_t bits;

  Float16() = default;
  [[gnu::always_inline]] explicit Float16(float value) {
    const uint32_t word = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = word & 0x7fffffffU;
    // Adding 0.5 shifts a value below 2^-14 so that the hardware rounds it to a subnormal's bits.
    const uint32_t subnormal =
        std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000U;
    const uint32_t normal = (magnitude - (112U << 23) + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
    uint32_t result = magnitude < (113U << 23) ? subnormal : normal;
    result = magnitude >= (143U << 23) ? 0x7c00U : result;
    result = magnitude > 0x7f800000U ? 0x7e00U : result;
    bits = static_cast<uint16_t>(result | ((word >> 16) & 0x8000U));
  }
  [[gnu::always_inline]] explicit operator float() const {
    const uint32_t magnitude = bits & 0x7fffU;
    const uint32_t subnormal =
        std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
    uint32_t word = (magnitude << 13) + (magnitude >= 0x7c00U ? 224U << 23 : 112U << 23);
    word = magnitude < 0x400U ? subnormal : word;
    return std::bit_cast<float>(word | ((bits & 0x8000U) << 16));
  }
};

struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  [[gnu::always_inline]] explicit BFloat16(float value) {
    const uint32_t word = std::bit_cast<uint32_t>(value);
    const uint32_t rounded = (word + 0x7fffU + ((word >> 16) & 1U)) >> 16;
    bits = static_cast<uint16_t>((word & 0x7fffffffU) > 0x7f800000U ? 0x7fc0U : rounded);
  }
  [[gnu::always_inline]] explicit operator float() const {
    return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16);
  }
};

}  // namespace oneflow
