#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "oneflow/base/error.h"
#include "oneflow/base/half.h"

namespace oneflow {

// Ordered by category, and within a category by width.
enum class DType : uint8_t {
  kBool,
  kUInt8,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128
};
inline constexpr int kNumDTypes = 12;
// Kernels know only these. See Note [Complex tensors].
inline constexpr int kNumRealDTypes = 10;

enum class Category : uint8_t { kBool, kInteger, kFloating, kComplex };

constexpr bool IsComplex(DType dtype) { return dtype >= DType::kComplex64; }
// Floating point or complex: what can have a gradient.
constexpr bool IsInexact(DType dtype) { return dtype >= DType::kFloat16; }
constexpr bool IsFloating(DType dtype) { return IsInexact(dtype) && !IsComplex(dtype); }
constexpr bool IsInteger(DType dtype) { return dtype != DType::kBool && !IsInexact(dtype); }
constexpr bool IsHalf(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }
constexpr Category CategoryOf(DType dtype) {
  if (IsInexact(dtype)) return IsComplex(dtype) ? Category::kComplex : Category::kFloating;
  return dtype == DType::kBool ? Category::kBool : Category::kInteger;
}

inline constexpr int8_t kDTypeSizes[kNumDTypes] = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
constexpr int64_t SizeOf(DType dtype) { return kDTypeSizes[static_cast<int>(dtype)]; }

// The dtype of a complex one's parts; any other itself.
constexpr DType RealType(DType dtype) {
  if (!IsComplex(dtype)) return dtype;
  return dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
}
constexpr DType ComplexType(DType dtype) {
  return RealType(dtype) == DType::kFloat64 ? DType::kComplex128 : DType::kComplex64;
}

// The type that kernels calculate in: float32, float64 or int64.
constexpr DType ComputeType(DType dtype) {
  if (!IsFloating(dtype)) return DType::kInt64;
  return dtype == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
}

// Where a compute type stands in the tables that cover them all.
constexpr int ComputeIndex(DType dtype) {
  if (IsFloating(dtype)) return dtype == DType::kFloat32 ? 0 : 1;
  return dtype == DType::kInt64 ? 2 : 3;
}

// Whether a result may be written to `to` without the user asking for a cast.
constexpr bool CanCast(DType from, DType to) { return CategoryOf(from) <= CategoryOf(to); }

DType PromoteTypes(DType a, DType b);
std::string_view NameOf(DType dtype);
void AppendTo(std::string& text, DType dtype);

// See Note [Complex tensors].
inline void RequireReal(DType dtype) {
  Require<kNotImplementedError>(!IsComplex(dtype), "not defined for ", dtype, " tensors");
}

DType DefaultDType();
void SetDefaultDType(DType dtype);

// Calls `visit(T{})` with the C++ type of a real dtype's elements.
template <class Visitor>
constexpr decltype(auto) VisitDType(DType dtype, const Visitor& visit) {
  // NOLINTBEGIN(bugprone-branch-clone): the cases differ in type alone.
  switch (dtype) {
    case DType::kBool:
      return visit(bool{});
    case DType::kUInt8:
      return visit(uint8_t{});
    case DType::kInt8:
      return visit(int8_t{});
    case DType::kInt16:
      return visit(int16_t{});
    case DType::kInt32:
      return visit(int32_t{});
    case DType::kInt64:
      return visit(int64_t{});
    case DType::kFloat16:
      return visit(Float16{});
    case DType::kBFloat16:
      return visit(BFloat16{});
    case DType::kFloat32:
      return visit(float{});
    default:
      return visit(double{});
  }
  // NOLINTEND(bugprone-branch-clone)
}

// The one definition of a cast between element types.
template <class To, class From>
[[gnu::always_inline]] inline To CastElement(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_class_v<From>) {
    return CastElement<To>(static_cast<float>(value));
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool> && sizeof(To) < sizeof(int32_t)) {
    // Through a wider integer, so that values out of range wrap.
    return static_cast<To>(static_cast<int32_t>(value));
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number.
  }
}

}  // namespace oneflow
