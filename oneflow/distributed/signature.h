#pragma once

#include <array>
#include <string>

#include "oneflow/dispatch/kernel.h"

namespace oneflow::distributed {

// The same in every process.
uint64_t Digest(std::string_view text);

// What ranks must agree on before data moves, since neither Gloo nor NCCL survives a difference.
struct Signature {
  Signature() = default;
  explicit Signature(std::string_view text);
  // "`call` of float32 [2, 3] on cpu". Dimensions of size 1 make no difference.
  Signature(std::string_view call, DType dtype, DeviceType device, const Dims* shape);

  bool operator==(const Signature& other) const { return digest == other.digest; }
  std::string_view text() const {
    return {letters.data(), strnlen(letters.data(), letters.size())};
  }

  uint64_t digest = 0;
  std::array<char, 184> letters{};
};

// A payload of up to this many bytes travels with its signature.
inline constexpr size_t kLargestInline = 4096;

// Of a dense argument.
inline std::span<std::byte> BytesOf(const TensorArg& arg) {
  return {arg.data, static_cast<size_t>(arg.numel() * SizeOf(arg.dtype))};
}

}  // namespace oneflow::distributed
