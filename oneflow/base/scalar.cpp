#include "oneflow/base/scalar.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "oneflow/base/error.h"

namespace oneflow {

Scalar Scalar::Load(const void* element, DType dtype) {
  RequireReal(dtype);
  if (dtype == DType::kBool) return *static_cast<const uint8_t*>(element) != 0;
  return VisitDType(dtype, [&]<class T>(T value) -> Scalar {
    std::memcpy(&value, element, sizeof(T));
    if constexpr (std::is_integral_v<T>) {
      return value;
    } else {
      return CastElement<double>(value);
    }
  });
}

void Scalar::Store(void* element, DType dtype) const {
  RequireReal(dtype);
  VisitDType(dtype, [&]<class T>(T value) {
    value = To<T>();
    std::memcpy(element, &value, sizeof(T));
  });
}

Scalar Scalar::RoundedTo(DType dtype) const {
  int64_t element = 0;
  Store(&element, dtype);
  return Load(&element, dtype);
}

void Scalar::RequireFits(DType dtype) const {
  const bool fits = VisitDType(RealType(dtype), [&]<class T>(T) {
    const auto value = To<double>();
    if constexpr (std::is_same_v<T, bool>) {
      return true;
    } else if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      if (is_floating()) return value >= Limits::min() && value < Limits::max() + 1.0;
      // Negative integers wrap into uint8, as -1 is the usual way to write "all bits".
      return bits_ >= (Limits::is_signed ? Limits::min() : -Limits::max()) &&
             bits_ <= Limits::max();
    } else {
      return !std::isfinite(value) || std::isfinite(CastElement<double>(To<T>()));
    }
  });
  Require(fits, "the value ", *this, " cannot be converted to ", dtype, " without overflow");
}

void AppendTo(std::string& text, const Scalar& value) {
  if (value.is_floating()) {
    AppendTo(text, value.To<double>());
  } else {
    AppendInteger(text, value.To<int64_t>());
  }
}

}  // namespace oneflow
