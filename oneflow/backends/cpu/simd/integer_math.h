#pragma once

#include <concepts>
#include <cstdint>

#include "oneflow/backends/cpu/loops.h"
#include "oneflow/base/error.h"

// The math vocabulary on one integer, for the compiler to vectorise. See Note [Math vocabulary].
namespace oneflow::cpu::ONEFLOW_ISA {

template <class T>
struct Integer;

template <class T>
struct IntegerMask {
  using V = Integer<T>;

  friend IntegerMask operator&(IntegerMask a, IntegerMask b) { return {(a.raw & b.raw) != 0}; }
  friend IntegerMask operator|(IntegerMask a, IntegerMask b) { return {(a.raw | b.raw) != 0}; }
  friend IntegerMask operator^(IntegerMask a, IntegerMask b) { return {a.raw != b.raw}; }
  friend IntegerMask operator!(IntegerMask a) { return {!a.raw}; }
  friend V Select(IntegerMask mask, V a, V b) { return mask.raw ? a : b; }

  bool raw;
};

// T is int64_t, or uint8_t for a bool, where every result is reduced to 0 or 1.
template <class T>
struct Integer {
  using Mask = IntegerMask<T>;
  using V = Integer;
  // How many the loop around it hands to the compiler at a time.
  static constexpr int64_t kLanes = kVectorBytes / sizeof(T);

  Integer(std::integral auto value) : raw(sizeof(T) == 1 ? value != 0 : static_cast<T>(value)) {}
  explicit Integer(Mask mask) : raw(mask.raw) {}

  friend V operator-(V a) { return -a.raw; }
  friend V operator+(V a, V b) { return a.raw + b.raw; }
  friend V operator-(V a, V b) { return a.raw - b.raw; }
  friend V operator*(V a, V b) { return a.raw * b.raw; }
  // The hardware traps on both a zero divisor and INT64_MIN / -1.
  friend V operator/(V a, V b) {
    Require(b.raw != 0, "ZeroDivisionError: integer division by zero");
    return b.raw == -1 ? -a : V(a.raw / b.raw);
  }
  friend V operator&(V a, V b) { return a.raw & b.raw; }
  friend V operator|(V a, V b) { return a.raw | b.raw; }
  friend V operator^(V a, V b) { return a.raw ^ b.raw; }
  friend V operator<<(V a, V b) { return IsShift(b) ? a.raw << b.raw : 0; }
  friend V operator>>(V a, V b) { return a.raw >> (IsShift(b) ? b.raw : 63); }
  friend Mask operator==(V a, V b) { return {a.raw == b.raw}; }
  friend Mask operator!=(V a, V b) { return {a.raw != b.raw}; }
  friend Mask operator<(V a, V b) { return {a.raw < b.raw}; }
  friend Mask operator<=(V a, V b) { return {a.raw <= b.raw}; }
  friend Mask operator>(V a, V b) { return b < a; }
  friend Mask operator>=(V a, V b) { return b <= a; }

  friend Mask IsNan(V) { return {false}; }
  friend V Abs(V a) { return Select(a < 0, -a, a); }
  friend V Floor(V a) { return a; }
  friend V Ceil(V a) { return a; }
  friend V Trunc(V a) { return a; }
  friend V Round(V a) { return a; }
  friend V Fmod(V a, V b) { return a - a / b * b; }
  friend V Pow(V a, V b) {
    // A negative power truncates to 0, except of 1 and -1, where only its parity matters.
    if ((b < 0).raw && Abs(a).raw != 1) return 0;
    V result = 1;
    for (auto bits = static_cast<uint64_t>(b.raw); bits != 0; bits >>= 1, a = a * a) {
      if ((bits & 1) != 0) result = result * a;
    }
    return result;
  }

  T raw;

 private:
  static bool IsShift(V count) { return static_cast<uint64_t>(count.raw) < 64; }
};

}  // namespace oneflow::cpu::ONEFLOW_ISA
