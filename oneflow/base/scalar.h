#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <string>

#include "oneflow/base/dtype.h"

namespace oneflow {

// A Python bool, int or float. Two whole words, so that it can be a field of Attrs.
class Scalar {
 public:
  constexpr Scalar() = default;
  constexpr Scalar(std::integral auto value)
      : category_(static_cast<int64_t>(std::same_as<decltype(value), bool> ? Category::kBool
                                                                           : Category::kInteger)),
        bits_(static_cast<int64_t>(value)) {}
  constexpr Scalar(double value)
      : category_(static_cast<int64_t>(Category::kFloating)),
        bits_(std::bit_cast<int64_t>(value)) {}

  static Scalar Load(const void* element, DType dtype);
  void Store(void* element, DType dtype) const;

  Category category() const { return static_cast<Category>(category_); }
  bool is_floating() const { return category() == Category::kFloating; }
  // The dtype of a tensor made from this number.
  DType dtype() const {
    if (is_floating()) return DefaultDType();
    return category() == Category::kBool ? DType::kBool : DType::kInt64;
  }

  template <class T>
  T To() const {
    return is_floating() ? CastElement<T>(std::bit_cast<double>(bits_)) : CastElement<T>(bits_);
  }
  bool Equals(double value) const { return To<double>() == value; }
  // The value that an element of `dtype` would hold.
  Scalar RoundedTo(DType dtype) const;
  // Raises unless an element of `dtype` can hold this value, up to rounding.
  void RequireFits(DType dtype) const;

 private:
  int64_t category_ = static_cast<int64_t>(Category::kInteger);
  int64_t bits_ = 0;
};

void AppendTo(std::string& text, const Scalar& value);

}  // namespace oneflow
