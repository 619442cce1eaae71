#include "oneflow/base/dtype.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "oneflow/base/error.h"

namespace oneflow {
namespace {

std::atomic<DType> default_dtype{DType::kFloat32};

}  // namespace

DType PromoteTypes(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  // These two pairs have the same width, and neither holds the other's values.
  if (low == DType::kUInt8 && high == DType::kInt8) return DType::kInt16;
  if (low == DType::kFloat16 && high == DType::kBFloat16) return DType::kFloat32;
  if (low == DType::kFloat64 && high == DType::kComplex64) return DType::kComplex128;
  return high;
}

std::string_view NameOf(DType dtype) {
  static constexpr std::array<std::string_view, kNumDTypes> kNames = {
      "bool",    "uint8",    "int8",    "int16",   "int32",     "int64",
      "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};
  return kNames[static_cast<int>(dtype)];
}

void AppendTo(std::string& text, DType dtype) { text += NameOf(dtype); }

DType DefaultDType() { return default_dtype.load(std::memory_order_relaxed); }

void SetDefaultDType(DType dtype) {
  Require<kTypeError>(IsFloating(dtype), "the default dtype must be floating point, but got ",
                      dtype);
  default_dtype = dtype;
}

}  // namespace oneflow
