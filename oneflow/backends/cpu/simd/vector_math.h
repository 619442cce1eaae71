#pragma once

#include <hwy/highway.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <type_traits>

#if defined(__AVX2__)
#include <sleef.h>

#include "oneflow/backends/cpu/simd/float_math.h"
#endif

// The math vocabulary on SIMD vectors of float or double. See Note [Math vocabulary].
namespace oneflow::cpu::ONEFLOW_ISA {

namespace hn = hwy::HWY_NAMESPACE;

// Highway falls back to a narrower target in silence when a compiler flag is missing.
#if defined(__AVX512F__)
static_assert(HWY_STATIC_TARGET <= HWY_AVX3);
#define ONEFLOW_SLEEF(name, accuracy, ...) \
  Pick(Sleef_##name##f16_##accuracy##avx512f, Sleef_##name##d8_##accuracy##avx512f, __VA_ARGS__)
#elif defined(__AVX2__)
static_assert(HWY_STATIC_TARGET == HWY_AVX2);
#define ONEFLOW_SLEEF(name, accuracy, ...) \
  Pick(Sleef_##name##f8_##accuracy##avx2, Sleef_##name##d4_##accuracy##avx2, __VA_ARGS__)
#else
#define ONEFLOW_SLEEF(name, accuracy, ...) \
  PerLane([](auto... lanes) { return std::name(lanes...); }, __VA_ARGS__)
#endif

#if defined(__AVX2__)
#define ONEFLOW_IF_FLOAT(result) \
  if constexpr (std::is_same_v<T, float>) return result
#else
#define ONEFLOW_IF_FLOAT(result)
#endif

// Newton's method on the logarithm of erfc, which stays well conditioned in the tails.
inline double InverseErf(double y) {
  const double size = std::abs(y);
  if (!(size < 1)) return size == 1 ? y * std::numeric_limits<double>::infinity() : NAN;
  const double target = std::log1p(-size);
  double x = std::min(std::sqrt(-target), -target / (2 * std::numbers::inv_sqrtpi));
  for (int iteration = 0; iteration < 6; ++iteration) {
    const double tail = std::erfc(x);
    const double log_tail = x < 0.5 ? std::log1p(-std::erf(x)) : std::log(tail);
    x += (log_tail - target) * tail / (2 * std::numbers::inv_sqrtpi * std::exp(-x * x));
  }
  return std::copysign(x, y);
}

template <class T>
class Vector;

template <class T>
struct VectorMask {
  using V = Vector<T>;
  using Tag = hn::ScalableTag<T>;

  friend VectorMask operator&(VectorMask a, VectorMask b) { return {hn::And(a.raw, b.raw)}; }
  friend VectorMask operator|(VectorMask a, VectorMask b) { return {hn::Or(a.raw, b.raw)}; }
  friend VectorMask operator^(VectorMask a, VectorMask b) { return {hn::Xor(a.raw, b.raw)}; }
  friend VectorMask operator!(VectorMask a) { return {hn::Not(a.raw)}; }
  friend V Select(VectorMask mask, V a, V b) { return V(hn::IfThenElse(mask.raw, a.raw, b.raw)); }

  hn::Mask<Tag> raw;
};

template <class T>
class Vector {
 public:
  using Tag = hn::ScalableTag<T>;
  using Mask = VectorMask<T>;
  using V = Vector;
  static constexpr int64_t kLanes = hn::MaxLanes(Tag());

  explicit Vector(hn::Vec<Tag> raw) : raw(raw) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Vector(Number value) : raw(hn::Set(Tag(), static_cast<T>(value))) {}
  // 1 where the mask holds, and 0 elsewhere.
  explicit Vector(Mask mask) : raw(hn::IfThenElseZero(mask.raw, hn::Set(Tag(), T{1}))) {}

  static V Load(const T* from) { return V(hn::LoadU(Tag(), from)); }
  void Store(T* to) const { hn::StoreU(raw, Tag(), to); }
  // The first `count` lanes, with `fill` in the rest.
  static V Load(const T* from, int64_t count, T fill) {
    if (count >= kLanes) return Load(from);
#if defined(__AVX2__)
    const auto mask = hn::FirstN(Tag(), count);
    return V(hn::IfThenElse(mask, hn::MaskedLoad(mask, Tag(), from), V(fill).raw));
#else
    T lanes[kLanes];
    V(fill).Store(lanes);
    std::memcpy(lanes, from, count * sizeof(T));
    return Load(lanes);
#endif
  }
  void Store(T* to, int64_t count) const {
    if (count >= kLanes) return Store(to);
#if defined(__AVX2__)
    hn::BlendedStore(raw, hn::FirstN(Tag(), count), Tag(), to);
#else
    T lanes[kLanes];
    Store(lanes);
    std::memcpy(to, lanes, count * sizeof(T));
#endif
  }
  T Sum() const { return hn::GetLane(hn::SumOfLanes(Tag(), raw)); }
  T Largest() const { return hn::GetLane(hn::MaxOfLanes(Tag(), raw)); }

  friend V operator-(V a) { return V(hn::Neg(a.raw)); }
  friend V operator+(V a, V b) { return V(hn::Add(a.raw, b.raw)); }
  friend V operator-(V a, V b) { return V(hn::Sub(a.raw, b.raw)); }
  friend V operator*(V a, V b) { return V(hn::Mul(a.raw, b.raw)); }
  friend V operator/(V a, V b) { return V(hn::Div(a.raw, b.raw)); }
  friend Mask operator==(V a, V b) { return {hn::Eq(a.raw, b.raw)}; }
  friend Mask operator!=(V a, V b) { return !(a == b); }
  friend Mask operator<(V a, V b) { return {hn::Lt(a.raw, b.raw)}; }
  friend Mask operator<=(V a, V b) { return {hn::Le(a.raw, b.raw)}; }
  friend Mask operator>(V a, V b) { return b < a; }
  friend Mask operator>=(V a, V b) { return b <= a; }

  friend Mask IsNan(V a) { return {hn::IsNaN(a.raw)}; }
  friend V Abs(V a) { return V(hn::Abs(a.raw)); }
#if defined(__AVX2__)
  // These take the place of the functors' own. x86 gives `b` if either is a NaN.
  friend V Larger(const V& a, const V& b) { return Select(IsNan(a), a, V(hn::Max(a.raw, b.raw))); }
  friend V Smaller(const V& a, const V& b) { return Select(IsNan(a), a, V(hn::Min(a.raw, b.raw))); }
  friend V Sqrt(V a) { return V(hn::Sqrt(a.raw)); }
  friend V Floor(V a) { return V(hn::Floor(a.raw)); }
  friend V Ceil(V a) { return V(hn::Ceil(a.raw)); }
  friend V Trunc(V a) { return V(hn::Trunc(a.raw)); }
  friend V Round(V a) { return V(hn::Round(a.raw)); }
#else
  // Highway's portable fallbacks for these are not exact.
  friend V Sqrt(V a) { return ONEFLOW_SLEEF(sqrt, , a); }
  friend V Floor(V a) { return ONEFLOW_SLEEF(floor, , a); }
  friend V Ceil(V a) { return ONEFLOW_SLEEF(ceil, , a); }
  friend V Trunc(V a) { return ONEFLOW_SLEEF(trunc, , a); }
  friend V Round(V a) { return ONEFLOW_SLEEF(nearbyint, , a); }
#endif

  friend V Exp(V a) {
    ONEFLOW_IF_FLOAT(V(floats::Exp(a.raw)));
    return ONEFLOW_SLEEF(exp, u10, a);
  }
  friend V Log(V a) {
    ONEFLOW_IF_FLOAT(V(floats::Log(a.raw)));
    return ONEFLOW_SLEEF(log, u10, a);
  }
  friend V Tanh(V a) {
    ONEFLOW_IF_FLOAT(V(floats::Tanh(a.raw)));
    return ONEFLOW_SLEEF(tanh, u10, a);
  }
  friend V Sin(V a) {
    const auto anywhere = [&] { return ONEFLOW_SLEEF(sin, u10, a); };
    ONEFLOW_IF_FLOAT(Mended(V(floats::Sin(a.raw)), Abs(a) > floats::kLargestAngle, anywhere));
    return anywhere();
  }
  friend V Cos(V a) {
    const auto anywhere = [&] { return ONEFLOW_SLEEF(cos, u10, a); };
    ONEFLOW_IF_FLOAT(Mended(V(floats::Cos(a.raw)), Abs(a) > floats::kLargestAngle, anywhere));
    return anywhere();
  }
  friend V Exp2(V a) { return ONEFLOW_SLEEF(exp2, u10, a); }
  friend V Expm1(V a) { return ONEFLOW_SLEEF(expm1, u10, a); }
  friend V Log2(V a) { return ONEFLOW_SLEEF(log2, u10, a); }
  friend V Log10(V a) { return ONEFLOW_SLEEF(log10, u10, a); }
  friend V Log1p(V a) { return ONEFLOW_SLEEF(log1p, u10, a); }
  friend V Tan(V a) { return ONEFLOW_SLEEF(tan, u10, a); }
  friend V Asin(V a) { return ONEFLOW_SLEEF(asin, u10, a); }
  friend V Acos(V a) { return ONEFLOW_SLEEF(acos, u10, a); }
  friend V Atan(V a) { return ONEFLOW_SLEEF(atan, u10, a); }
  friend V Atan2(V a, V b) { return ONEFLOW_SLEEF(atan2, u10, a, b); }
  friend V Sinh(V a) { return ONEFLOW_SLEEF(sinh, u10, a); }
  friend V Cosh(V a) { return ONEFLOW_SLEEF(cosh, u10, a); }
  friend V Asinh(V a) { return ONEFLOW_SLEEF(asinh, u10, a); }
  friend V Acosh(V a) { return ONEFLOW_SLEEF(acosh, u10, a); }
  friend V Atanh(V a) { return ONEFLOW_SLEEF(atanh, u10, a); }
  friend V Erfc(V a) { return ONEFLOW_SLEEF(erfc, u15, a); }
  friend V Hypot(V a, V b) { return ONEFLOW_SLEEF(hypot, u05, a, b); }
  friend V CopySign(V a, V b) { return V(hn::CopySign(a.raw, b.raw)); }
  friend V Pow(V a, V b) { return ONEFLOW_SLEEF(pow, u10, a, b); }
  friend V Fmod(V a, V b) { return ONEFLOW_SLEEF(fmod, , a, b); }
  friend V ErfInv(V a) { return PerLane(InverseErf, a); }
  friend V Erf(V a) {
    ONEFLOW_IF_FLOAT(V(floats::Erf(a.raw)));
    return ONEFLOW_SLEEF(erf, u10, a);
  }

  hn::Vec<Tag> raw;

 private:
  template <class... Args>
  static V Pick(auto* for_float, auto* for_double, Args... args) {
    if constexpr (std::is_same_v<T, float>) {
      return V(hn::Vec<Tag>{for_float(args.raw.raw...)});
    } else {
      return V(hn::Vec<Tag>{for_double(args.raw.raw...)});
    }
  }

  // Only the wrong lanes change, so that no result depends on its neighbours.
  static V Mended(V values, Mask wrong, const auto& right) {
    return hn::AllFalse(Tag(), wrong.raw) ? values : Select(wrong, right(), values);
  }

  T Lane(int64_t index) const {
    T lanes[kLanes];
    Store(lanes);
    return lanes[index];
  }

  template <class... Args>
  static V PerLane(const auto& function, Args... args) {
    T lanes[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) lanes[i] = static_cast<T>(function(args.Lane(i)...));
    return Load(lanes);
  }
};

#undef ONEFLOW_IF_FLOAT
#undef ONEFLOW_SLEEF

// Sums `term(i)` over the vectors of a row, in stages so that long rows stay accurate.
template <class T>
T RowSum(int64_t count, const auto& term) {
  constexpr int64_t kLanes = Vector<T>::kLanes;
  constexpr int64_t kStage = 64 * kLanes;
  double total = 0;
  for (int64_t start = 0; start < count; start += kStage) {
    const int64_t end = count < start + kStage ? count : start + kStage;
    Vector<T> sum = 0;
    int64_t i = start;
    // Each addition to `sum` waits for the last, so terms are first added to each other.
    for (; i + 4 * kLanes <= end; i += 4 * kLanes)
      sum = sum + ((term(i) + term(i + kLanes)) + (term(i + 2 * kLanes) + term(i + 3 * kLanes)));
    for (; i < end; i += kLanes) sum = sum + term(i);
    total += sum.Sum();
  }
  return static_cast<T>(total);
}

}  // namespace oneflow::cpu::ONEFLOW_ISA
