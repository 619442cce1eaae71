#pragma once

#include <limits>
#include <numbers>

#include "oneflow/dispatch/pointwise.h"

// Every pointwise op's value and derivatives. See Note [Math vocabulary]. In the formulas a to d
// are the operands, y is the result and g the gradient of the result. They are constexpr so that
// device code may call them.
namespace oneflow::pointwise {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kSqrtPi = 1 / std::numbers::inv_sqrtpi;

// Both pass a NaN on from either side.
template <class V>
constexpr V Larger(const V& a, const V& b) {
  return Select((a > b) | IsNan(a), a, b);
}
template <class V>
constexpr V Smaller(const V& a, const V& b) {
  return Select((a < b) | IsNan(a), a, b);
}
template <class V>
constexpr V Logistic(const V& x) {
  return 1 / (1 + Exp(-x));
}
template <class V>
constexpr V Signum(const V& x) {
  return Select(x > 0, V(1), Select(x < 0, V(-1), V(0)));
}
template <class V>
constexpr V UnitRamp(const V& x) {
  return Select(x < -3, V(0), Select(x > 3, V(1), (x + 3) / 6));
}
// Whether a truncated remainder must move by one divisor to take the divisor's sign.
template <class V>
constexpr auto CrossesZero(const V& rest, const V& divisor) {
  return (rest != 0) & ((rest < 0) ^ (divisor < 0));
}
// Dividing first and rounding down would put 1 // 0.1 at 10, against a remainder of almost 0.1.
template <class V>
constexpr V FloorQuotient(const V& a, const V& b) {
  const V rest = Fmod(a, b);
  const V quotient = Round((a - rest) / b) - Select(CrossesZero(rest, b), V(1), V(0));
  return Select(b == 0, a / b, quotient);
}

// clang-format off: one line a formula.

struct Neg { static constexpr Spec kSpec{"neg", 1, kNumbers, {kOnlyG}};
  static constexpr auto Value(const auto& v) { return -v.a; }
  static constexpr auto GradA(const auto& v) { return -v.g; } };
struct Absolute { static constexpr Spec kSpec{"abs", 1, kNumbers, {kA}};
  static constexpr auto Value(const auto& v) { return Abs(v.a); }
  static constexpr auto GradA(const auto& v) { return v.g * Signum(v.a); } };
struct Sign { static constexpr Spec kSpec{"sign", 1, kAny};
  static constexpr auto Value(const auto& v) { return Signum(v.a); } };
struct Square { static constexpr Spec kSpec{"square", 1, kNumbers, {kA}};
  static constexpr auto Value(const auto& v) { return v.a * v.a; }
  static constexpr auto GradA(const auto& v) { return v.g * (2 * v.a); } };
struct Cube { static constexpr Spec kSpec{"cube", 1, kFloats, {kA}};
  static constexpr auto Value(const auto& v) { return v.a * v.a * v.a; }
  static constexpr auto GradA(const auto& v) { return v.g * (3 * v.a * v.a); } };
struct Reciprocal { static constexpr Spec kSpec{"reciprocal", 1, kToFloat, {kY}};
  static constexpr auto Value(const auto& v) { return 1 / v.a; }
  static constexpr auto GradA(const auto& v) { return -v.g * (v.y * v.y); } };
struct SquareRoot { static constexpr Spec kSpec{"sqrt", 1, kToFloat, {kY}};
  static constexpr auto Value(const auto& v) { return Sqrt(v.a); }
  static constexpr auto GradA(const auto& v) { return v.g / (2 * v.y); } };
struct Rsqrt { static constexpr Spec kSpec{"rsqrt", 1, kToFloat, {kY}};
  static constexpr auto Value(const auto& v) { return 1 / Sqrt(v.a); }
  static constexpr auto GradA(const auto& v) { return -0.5 * v.g * (v.y * v.y * v.y); } };
// The b-th root that ends a norm. Its gradient at zero is taken to be zero.
struct NormRoot { static constexpr Spec kSpec{"norm_root", 2, kFloats, {kA | kB | kY}, 1};
  static constexpr auto Value(const auto& v) { return Select(v.b == 2, Sqrt(v.a), Pow(v.a, 1 / v.b)); }
  static constexpr auto GradA(const auto& v) { return v.g * v.y / Select(v.a == 0, kInf, v.b * v.a); } };

struct Exponential { static constexpr Spec kSpec{"exp", 1, kToFloat, {kY}};
  static constexpr auto Value(const auto& v) { return Exp(v.a); }
  static constexpr auto GradA(const auto& v) { return v.g * v.y; } };
struct Exponential2 { static constexpr Spec kSpec{"exp2", 1, kToFloat, {kY}};
  static constexpr auto Value(const auto& v) { return Exp2(v.a); }
  static constexpr auto GradA(const auto& v) { return v.g * v.y * std::numbers::ln2; } };
struct ExponentialM1 { static constexpr Spec kSpec{"expm1", 1, kToFloat, {kY}};
  static constexpr auto Value(const auto& v) { return Expm1(v.a); }
  static constexpr auto GradA(const auto& v) { return v.g * (v.y + 1); } };
struct Logarithm { static constexpr Spec kSpec{"log", 1, kToFloat, {kA}};
  static constexpr auto Value(const auto& v) { return Log(v.a); }
  static constexpr auto GradA(const auto& v) { return v.g / v.a; } };
struct Logarithm2 { static constexpr Spec kSpec{"log2", 1, kToFloat, {kA}};
  static constexpr auto Value(const auto& v) { return Log2(v.a); }
  static constexpr auto GradA(const auto& v) { return v.g / (v.a * std::numbers::ln2); } };
struct Logarithm10 { static constexpr Spec kSpec{"log10", 1, kToFloat, {kA}};
  static constexpr auto Value(const auto& v) { return Log10(v.a); }
  static constexpr auto GradA(const auto& v) { return v.g / (v.a * std::numbers::ln10); } };
struct Logarithm1p { static constexpr Spec kSpec{"log1p", 1, kToFloat, {kA}};
  static constexpr auto Value(const auto& v) { return Log1p(v.a); }
  static constexpr auto GradA(const auto& v) { return v.g / (v.a + 1); } };

struct Sine { static constexpr Spec kSpec{"sin", 1, kToFloat, {kA}};
  static constexpr auto Value(const auto& v) { return Sin(v.a); }
  static constexpr auto GradA(const auto& v) { return v.g * Cos(v.a); } };
struct Cosine { static constexpr Spec kSpec{"cos", 1, kToFloat, {kA}};
  static constexpr auto Value(const auto& v) { return Cos(v.a); }
  static constexpr auto GradA(const auto& v) { return -v.g * Sin(v.a); } };
struct Tangent { static constexpr Spec kSpec{"tan", 1, kToFloat, {kY}};
  static constexpr auto Value(const auto& v) { return Tan(v.a); }
  static constexpr auto GradA(const auto& v) { return v.g * (1 + v.y * v.y); } };
struct ArcSine { static constexpr Spec kSpec{"asin", 1, kToFloat, {kA}};
  static constexpr auto Value(const auto& v) { return Asin(v.a); }
  static constexpr auto GradA(const auto& v) { return v.g / Sqrt(1 - v.a * v.a); } };
struct ArcCosine { static constexpr Spec kSpec{"acos", 1, kToFloat, {kA}};
  static constexpr auto Value(const auto& v) { return Acos(v.a); }
  static constexpr auto GradA(const auto& v) { return -v.g / Sqrt(1 - v.a * v.a); } };
struct ArcTangent { static constexpr Spec kSpec{"atan", 1, kToFloat, {kA}};
  static constexpr auto Value(const auto& v) { return Atan(v.a); }
  static constexpr auto GradA(const auto& v) { return v.g / (1 + v.a * v.a); } };
struct ArcTangent2 { static constexpr Spec kSpec{"atan2", 2, kToFloat, {kA | kB, kA | kB}};
  static constexpr auto Scale(const auto& v) { auto r = v.a * v.a + v.b * v.b; return v.g / Select(r == 0, kInf, r); }
  static constexpr auto Value(const auto& v) { return Atan2(v.a, v.b); }
  static constexpr auto GradA(const auto& v) { return Scale(v) * v.b; }
  static constexpr auto GradB(const auto& v) { return Scale(v) * -v.a; } };
struct HyperbolicSine { static constexpr Spec kSpec{"sinh", 1, kToFloat, {kA}};
  static constexpr auto Value(const auto& v) { return Sinh(v.a); }
  static constexpr auto GradA(const auto& v) { return v.g * Cosh(v.a); } };
struct HyperbolicCosine { static constexpr Spec kSpec{"cosh", 1, kToFloat, {kA}};
  static constexpr auto Value(const auto& v) { return Cosh(v.a); }
  static constexpr auto GradA(const auto& v) { return v.g * Sinh(v.a); } };
struct HyperbolicTangent { static constexpr Spec kSpec{"tanh", 1, kToFloat, {kY}};
  static constexpr auto Value(const auto& v) { return Tanh(v.a); }
  static constexpr auto GradA(const auto& v) { return v.g * (1 - v.y * v.y); } };
// SLEEF's overflow where the square does, and from 1e15 on both are log(2 x).
struct AreaSine { static constexpr Spec kSpec{"asinh", 1, kToFloat, {kA}};
  static constexpr auto Value(const auto& v) { return Select(Abs(v.a) > 1e15, CopySign(Log(Abs(v.a)) + std::numbers::ln2, v.a), Asinh(v.a)); }
  static constexpr auto GradA(const auto& v) { return v.g / Sqrt(v.a * v.a + 1); } };
struct AreaCosine { static constexpr Spec kSpec{"acosh", 1, kToFloat, {kA}};
  static constexpr auto Value(const auto& v) { return Select(v.a > 1e15, Log(v.a) + std::numbers::ln2, Acosh(v.a)); }
  static constexpr auto GradA(const auto& v) { return v.g / Sqrt(v.a * v.a - 1); } };
struct AreaTangent { static constexpr Spec kSpec{"atanh", 1, kToFloat, {kA}};
  static constexpr auto Value(const auto& v) { return Atanh(v.a); }
  static constexpr auto GradA(const auto& v) { return v.g / (1 - v.a * v.a); } };
struct Hypotenuse { static constexpr Spec kSpec{"hypot", 2, kFloats, {kA | kY, kB | kY}};
  static constexpr auto Value(const auto& v) { return Hypot(v.a, v.b); }
  static constexpr auto GradA(const auto& v) { return v.g * (v.a / Select(v.y == 0, kInf, v.y)); }
  static constexpr auto GradB(const auto& v) { return v.g * (v.b / Select(v.y == 0, kInf, v.y)); } };
struct SignCopy { static constexpr Spec kSpec{"copysign", 2, kToFloat, {kA | kY}};
  static constexpr auto Value(const auto& v) { return CopySign(v.a, v.b); }
  static constexpr auto GradA(const auto& v) { return v.g * Signum(v.a) * Signum(v.y); } };
struct LogAddExp { static constexpr Spec kSpec{"logaddexp", 2, kFloats, {kA | kB, kA | kB}};
  static constexpr auto Gap(const auto& v) { return Select((v.a == v.b) & (Abs(v.a) == kInf), 0, v.a - v.b); }
  static constexpr auto Value(const auto& v) { return Larger(v.a, v.b) + Log1p(Exp(-Abs(Gap(v)))); }
  static constexpr auto GradA(const auto& v) { return v.g * Logistic(Gap(v)); }
  static constexpr auto GradB(const auto& v) { return v.g * Logistic(-Gap(v)); } };
struct XLogY { static constexpr Spec kSpec{"xlogy", 2, kToFloat, {kA | kB, kA | kB}};
  static constexpr auto Value(const auto& v) { return Select((v.a == 0) & !IsNan(v.b), 0, v.a * Log(v.b)); }
  static constexpr auto GradA(const auto& v) { return v.g * Log(Select((v.a == 0) & (v.b <= 0), 1, v.b)); }
  static constexpr auto GradB(const auto& v) { return v.g * v.a / v.b; } };
struct XLog1pY { static constexpr Spec kSpec{"xlog1py", 2, kToFloat, {kA | kB, kA | kB}};
  static constexpr auto Value(const auto& v) { return Select((v.a == 0) & !IsNan(v.b), 0, v.a * Log1p(v.b)); }
  static constexpr auto GradA(const auto& v) { return v.g * Log1p(Select((v.a == 0) & (v.b <= -1), 0, v.b)); }
  static constexpr auto GradB(const auto& v) { return v.g * v.a / (v.b + 1); } };
struct ErrorComplement { static constexpr Spec kSpec{"erfc", 1, kToFloat, {kA}};
  static constexpr auto Value(const auto& v) { return Erfc(v.a); }
  static constexpr auto GradA(const auto& v) { return v.g * (-2 / kSqrtPi) * Exp(-v.a * v.a); } };
// Near 0 the derivative's two terms cancel, so its series takes over.
struct SphericalBessel { static constexpr Spec kSpec{"special_spherical_bessel_j0", 1, kToFloat, {kA | kY}};
  static constexpr auto Value(const auto& v) { return Select(v.a == 0, 1, Select(Abs(v.a) == kInf, 0, Sin(v.a) / v.a)); }
  static constexpr auto GradA(const auto& v) { auto s = v.a * v.a; auto near = s < 0.01;
    return v.g * Select(near, v.a * (((s / 45360 - 1.0 / 840) * s + 1.0 / 30) * s - 1.0 / 3), (Cos(v.a) - v.y) / Select(near, 1, v.a)); } };
struct ErrorFunction { static constexpr Spec kSpec{"erf", 1, kToFloat, {kA}};
  static constexpr auto Value(const auto& v) { return Erf(v.a); }
  static constexpr auto GradA(const auto& v) { return v.g * (2 / kSqrtPi) * Exp(-v.a * v.a); } };
struct InverseErrorFunction { static constexpr Spec kSpec{"erfinv", 1, kToFloat, {kY}};
  static constexpr auto Value(const auto& v) { return ErfInv(v.a); }
  static constexpr auto GradA(const auto& v) { return v.g * (kSqrtPi / 2) * Exp(v.y * v.y); } };

struct RoundDown { static constexpr Spec kSpec{"floor", 1, kNumbers};
  static constexpr auto Value(const auto& v) { return Floor(v.a); } };
struct RoundUp { static constexpr Spec kSpec{"ceil", 1, kNumbers};
  static constexpr auto Value(const auto& v) { return Ceil(v.a); } };
struct RoundInward { static constexpr Spec kSpec{"trunc", 1, kNumbers};
  static constexpr auto Value(const auto& v) { return Trunc(v.a); } };
struct RoundNearest { static constexpr Spec kSpec{"round", 1, kNumbers};
  static constexpr auto Value(const auto& v) { return Round(v.a); } };
// Rounds a * b / c, where b or c is a power of ten and the other is 1, so that each is exact.
struct RoundScaled { static constexpr Spec kSpec{"round_scaled", 3, kFloats, {}, 2};
  static constexpr auto Value(const auto& v) { return Round(v.a * v.b / v.c) * v.c / v.b; } };
struct Frac { static constexpr Spec kSpec{"frac", 1, kFloats, {kPass}};
  static constexpr auto Value(const auto& v) { return v.a - Trunc(v.a); } };
struct NanToNum { static constexpr Spec kSpec{"nan_to_num", 4, kFloats, {kA}, 3};
  static constexpr auto Value(const auto& v) { return Select(IsNan(v.a), v.b, Select(v.a == kInf, v.c, Select(v.a == -kInf, v.d, v.a))); }
  static constexpr auto GradA(const auto& v) { return Select(Abs(v.a) < kInf, v.g, 0); } };

struct Add { static constexpr Spec kSpec{"add", 2, kAny, {kPass, kPass}};
  static constexpr auto Value(const auto& v) { return v.a + v.b; } };
struct AddScaled { static constexpr Spec kSpec{"add_scaled", 3, kAny, {kPass, kC}, 1};
  static constexpr auto Value(const auto& v) { return v.a + v.b * v.c; }
  static constexpr auto GradB(const auto& v) { return v.g * v.c; } };
struct Sub { static constexpr Spec kSpec{"sub", 2, kNumbers, {kPass, kOnlyG}};
  static constexpr auto Value(const auto& v) { return v.a - v.b; }
  static constexpr auto GradB(const auto& v) { return -v.g; } };
struct Mul { static constexpr Spec kSpec{"mul", 2, kAny, {kB, kA}};
  static constexpr auto Value(const auto& v) { return v.a * v.b; }
  static constexpr auto GradA(const auto& v) { return v.g * v.b; }
  static constexpr auto GradB(const auto& v) { return v.g * v.a; } };
struct TrueDivide { static constexpr Spec kSpec{"true_divide", 2, kToFloat, {kB, kA | kB}};
  static constexpr auto Value(const auto& v) { return v.a / v.b; }
  static constexpr auto GradA(const auto& v) { return v.g / v.b; }
  static constexpr auto GradB(const auto& v) { return -v.g * (v.a / v.b / v.b); } };
struct TruncDivide { static constexpr Spec kSpec{"trunc_divide", 2, kNumbers};
  static constexpr auto Value(const auto& v) { return Trunc(v.a / v.b); } };
struct FloorDivide { static constexpr Spec kSpec{"floor_divide", 2, kNumbers};
  static constexpr auto Value(const auto& v) { return FloorQuotient(v.a, v.b); } };
struct TruncRemainder { static constexpr Spec kSpec{"fmod", 2, kNumbers, {kPass, kA | kB}};
  static constexpr auto Value(const auto& v) { return Fmod(v.a, v.b); }
  static constexpr auto GradB(const auto& v) { return -v.g * Trunc(v.a / v.b); } };
struct FloorRemainder { static constexpr Spec kSpec{"remainder", 2, kNumbers, {kPass, kA | kB}};
  static constexpr auto Value(const auto& v) { auto rest = Fmod(v.a, v.b); return Select(CrossesZero(rest, v.b), rest + v.b, rest); }
  static constexpr auto GradB(const auto& v) { return -v.g * FloorQuotient(v.a, v.b); } };
struct Power { static constexpr Spec kSpec{"pow", 2, kAny, {kA | kB, kA | kB | kY}};
  static constexpr auto Value(const auto& v) { return Pow(v.a, v.b); }
  static constexpr auto GradA(const auto& v) { return v.g * (v.b * Pow(Select((v.b == 0) & (v.a == 0), 1, v.a), v.b - 1)); }
  static constexpr auto GradB(const auto& v) { return v.g * (v.y * Log(Select((v.a == 0) & (v.b >= 0), 1, v.a))); } };
struct Lerp { static constexpr Spec kSpec{"lerp", 3, kFloats, {kC, kC, kA | kB}};
  // Measuring from the nearer end makes both ends exact.
  static constexpr auto Value(const auto& v) { return Select(Abs(v.c) < 0.5, v.a + v.c * (v.b - v.a), v.b - (1 - v.c) * (v.b - v.a)); }
  static constexpr auto GradA(const auto& v) { return v.g * (1 - v.c); }
  static constexpr auto GradB(const auto& v) { return v.g * v.c; }
  static constexpr auto GradC(const auto& v) { return v.g * (v.b - v.a); } };
struct Addcmul { static constexpr Spec kSpec{"addcmul", 4, kNumbers, {kPass, kC | kD, kB | kD}, 1};
  static constexpr auto Value(const auto& v) { return v.a + v.d * v.b * v.c; }
  static constexpr auto GradB(const auto& v) { return v.g * (v.c * v.d); }
  static constexpr auto GradC(const auto& v) { return v.g * (v.b * v.d); } };
struct Addcdiv { static constexpr Spec kSpec{"addcdiv", 4, kFloats, {kPass, kC | kD, kB | kC | kD}, 1};
  static constexpr auto Value(const auto& v) { return v.a + v.d * v.b / v.c; }
  static constexpr auto GradB(const auto& v) { return v.g * (v.d / v.c); }
  static constexpr auto GradC(const auto& v) { return -v.g * (v.d * v.b / (v.c * v.c)); } };

// A tie gives each side half the gradient.
struct Maximum { static constexpr Spec kSpec{"maximum", 2, kAny, {kA | kB, kA | kB}};
  static constexpr auto Value(const auto& v) { return Larger(v.a, v.b); }
  static constexpr auto GradA(const auto& v) { return Select(v.a < v.b, 0, Select(v.a == v.b, v.g / 2, v.g)); }
  static constexpr auto GradB(const auto& v) { return Select(v.a > v.b, 0, Select(v.a == v.b, v.g / 2, v.g)); } };
struct Minimum { static constexpr Spec kSpec{"minimum", 2, kAny, {kA | kB, kA | kB}};
  static constexpr auto Value(const auto& v) { return Smaller(v.a, v.b); }
  static constexpr auto GradA(const auto& v) { return Maximum::GradB(v); }
  static constexpr auto GradB(const auto& v) { return Maximum::GradA(v); } };
struct Clamp { static constexpr Spec kSpec{"clamp", 3, kNumbers, {kA | kB | kC, kA | kB | kC, kA | kB | kC}};
  static constexpr auto Value(const auto& v) { return Smaller(Larger(v.a, v.b), v.c); }
  static constexpr auto GradA(const auto& v) { return Select((v.a < v.b) | (v.a > v.c), 0, Select((v.b < v.c) & ((v.a == v.b) | (v.a == v.c)), v.g / 2, v.g)); }
  static constexpr auto GradB(const auto& v) { return Select((v.a < v.b) & (v.b <= v.c), v.g, Select((v.a == v.b) & (v.b < v.c), v.g / 2, 0)); }
  static constexpr auto GradC(const auto& v) { return Select((v.a > v.c) | (v.c < v.b), v.g, Select((v.a == v.c) & (v.b < v.c), v.g / 2, 0)); } };
// Against bounds that are numbers, a tie gets no gradient.
struct AtLeast { static constexpr Spec kSpec{"at_least", 2, kAny, {kA | kB}};
  static constexpr auto Value(const auto& v) { return Larger(v.a, v.b); }
  static constexpr auto GradA(const auto& v) { return Select(v.a > v.b, v.g, 0); } };
struct AtMost { static constexpr Spec kSpec{"at_most", 2, kAny, {kA | kB}};
  static constexpr auto Value(const auto& v) { return Smaller(v.a, v.b); }
  static constexpr auto GradA(const auto& v) { return Select(v.a < v.b, v.g, 0); } };
struct Within { static constexpr Spec kSpec{"within", 3, kNumbers, {kA | kB | kC}};
  static constexpr auto Value(const auto& v) { return Clamp::Value(v); }
  static constexpr auto GradA(const auto& v) { return Select((v.a > v.b) & (v.a < v.c), v.g, 0); } };
struct Where { static constexpr Spec kSpec{"where", 3, kAny, {kC, kC}, 1, false, /*leader=*/2};
  static constexpr auto Value(const auto& v) { return Select(v.c != 0, v.a, v.b); }
  static constexpr auto GradA(const auto& v) { return Select(v.c != 0, v.g, 0); }
  static constexpr auto GradB(const auto& v) { return Select(v.c != 0, 0, v.g); } };
struct MaskedFill { static constexpr Spec kSpec{"masked_fill", 3, kAny, {kC, kC}, 2};
  static constexpr auto Value(const auto& v) { return Select(v.c != 0, v.b, v.a); }
  static constexpr auto GradA(const auto& v) { return Where::GradB(v); }
  static constexpr auto GradB(const auto& v) { return Where::GradA(v); } };
struct MaskedScale { static constexpr Spec kSpec{"masked_scale", 3, kFloats, {kB | kC}, 2};
  static constexpr auto Value(const auto& v) { return v.a * (v.b * v.c); }
  static constexpr auto GradA(const auto& v) { return v.g * (v.b * v.c); } };
// The identity, with its gradient multiplied by b.
struct ScaleGradient { static constexpr Spec kSpec{"scale_gradient", 2, kFloats, {kB}, 1};
  static constexpr auto Value(const auto& v) { return v.a; }
  static constexpr auto GradA(const auto& v) { return Select(v.b == 0, 0, v.g * v.b); } };
// Box and Muller's transform of two uniform values in [0, 1) to mean c and deviation d.
struct NormalFromUniform { static constexpr Spec kSpec{"normal_from_uniform", 4, kFloats, {}, 2};
  static constexpr auto Value(const auto& v) { return v.c + v.d * Sqrt(-2 * Log(1 - v.a)) * Cos(2 * std::numbers::pi * v.b); } };

struct Eq { static constexpr Spec kSpec = Predicate("eq", 2);
  static constexpr auto Value(const auto& v) { return v.a == v.b; } };
struct Ne { static constexpr Spec kSpec = Predicate("ne", 2);
  static constexpr auto Value(const auto& v) { return v.a != v.b; } };
struct Lt { static constexpr Spec kSpec = Predicate("lt", 2);
  static constexpr auto Value(const auto& v) { return v.a < v.b; } };
struct Le { static constexpr Spec kSpec = Predicate("le", 2);
  static constexpr auto Value(const auto& v) { return v.a <= v.b; } };
struct Gt { static constexpr Spec kSpec = Predicate("gt", 2);
  static constexpr auto Value(const auto& v) { return v.a > v.b; } };
struct Ge { static constexpr Spec kSpec = Predicate("ge", 2);
  static constexpr auto Value(const auto& v) { return v.a >= v.b; } };
struct NanTest { static constexpr Spec kSpec = Predicate("isnan", 1);
  static constexpr auto Value(const auto& v) { return IsNan(v.a); } };
// x - x is NaN just for NaN and the infinities, and this holds for integers too.
struct InfTest { static constexpr Spec kSpec = Predicate("isinf", 1);
  static constexpr auto Value(const auto& v) { return IsNan(v.a + -v.a) & !IsNan(v.a); } };
struct FiniteTest { static constexpr Spec kSpec = Predicate("isfinite", 1);
  static constexpr auto Value(const auto& v) { return !IsNan(v.a + -v.a); } };
struct LogicalNot { static constexpr Spec kSpec = Predicate("logical_not", 1);
  static constexpr auto Value(const auto& v) { return v.a == 0; } };
struct LogicalAnd { static constexpr Spec kSpec = Predicate("logical_and", 2);
  static constexpr auto Value(const auto& v) { return (v.a != 0) & (v.b != 0); } };
struct LogicalOr { static constexpr Spec kSpec = Predicate("logical_or", 2);
  static constexpr auto Value(const auto& v) { return (v.a != 0) | (v.b != 0); } };
struct LogicalXor { static constexpr Spec kSpec = Predicate("logical_xor", 2);
  static constexpr auto Value(const auto& v) { return (v.a != 0) ^ (v.b != 0); } };
struct BitwiseNot { static constexpr Spec kSpec{"bitwise_not", 1, kBits};
  static constexpr auto Value(const auto& v) { return v.a ^ -1; } };
struct BitwiseAnd { static constexpr Spec kSpec{"bitwise_and", 2, kBits};
  static constexpr auto Value(const auto& v) { return v.a & v.b; } };
struct BitwiseOr { static constexpr Spec kSpec{"bitwise_or", 2, kBits};
  static constexpr auto Value(const auto& v) { return v.a | v.b; } };
struct BitwiseXor { static constexpr Spec kSpec{"bitwise_xor", 2, kBits};
  static constexpr auto Value(const auto& v) { return v.a ^ v.b; } };
struct LeftShift { static constexpr Spec kSpec{"bitwise_left_shift", 2, kIntegers};
  static constexpr auto Value(const auto& v) { return v.a << v.b; } };
struct RightShift { static constexpr Spec kSpec{"bitwise_right_shift", 2, kIntegers};
  static constexpr auto Value(const auto& v) { return v.a >> v.b; } };

struct Sigmoid { static constexpr Spec kSpec{"sigmoid", 1, kToFloat, {kY}};
  static constexpr auto Value(const auto& v) { return Logistic(v.a); }
  static constexpr auto GradA(const auto& v) { return v.g * (1 - v.y) * v.y; } };
struct Relu { static constexpr Spec kSpec{"relu", 1, kNumbers, {kY}};
  static constexpr auto Value(const auto& v) { return Select(v.a < 0, 0, v.a); }
  static constexpr auto GradA(const auto& v) { return Select(v.y <= 0, 0, v.g); } };
struct Hardtanh { static constexpr Spec kSpec{"hardtanh", 3, kNumbers, {kY | kB | kC}, 2};
  static constexpr auto Value(const auto& v) { return Clamp::Value(v); }
  static constexpr auto GradA(const auto& v) { return Select((v.y <= v.b) | (v.y >= v.c), 0, v.g); } };
struct Threshold { static constexpr Spec kSpec{"threshold", 3, kNumbers, {kA | kB}, 2};
  static constexpr auto Value(const auto& v) { return Select(v.a <= v.b, v.c, v.a); }
  static constexpr auto GradA(const auto& v) { return Select(v.a <= v.b, 0, v.g); } };
struct LeakyRelu { static constexpr Spec kSpec{"leaky_relu", 2, kFloats, {kA | kB, kA}, 1};
  static constexpr auto Value(const auto& v) { return Select(v.a > 0, v.a, v.a * v.b); }
  static constexpr auto GradA(const auto& v) { return Select(v.a > 0, v.g, v.g * v.b); }
  static constexpr auto GradB(const auto& v) { return Select(v.a >= 0, 0, v.g * v.a); } };
// b is alpha; c scales the result and d the exponent.
struct Elu { static constexpr Spec kSpec{"elu", 4, kFloats, {kA | kB | kC | kD}, 3};
  static constexpr auto Value(const auto& v) { return v.c * Select(v.a > 0, v.a, v.b * Expm1(v.a * v.d)); }
  static constexpr auto GradA(const auto& v) { return v.g * v.c * Select(v.a > 0, 1, v.b * v.d * Exp(Select(v.a >= 0, 0, v.a * v.d))); } };
struct Gelu { static constexpr Spec kSpec{"gelu", 1, kFloats, {kA}};
  static constexpr auto Cdf(const auto& x) { return 0.5 + 0.5 * Erf(x * (1 / std::numbers::sqrt2)); }
  static constexpr auto Value(const auto& v) { return v.a * Cdf(v.a); }
  static constexpr auto GradA(const auto& v) { return v.g * (Cdf(v.a) + v.a * Exp(-0.5 * v.a * v.a) * (1 / (kSqrtPi * std::numbers::sqrt2))); } };
// (1 + tanh(u)) / 2 is the logistic function of 2u, which needs only one Exp.
struct GeluTanh { static constexpr Spec kSpec{"gelu_tanh", 1, kFloats, {kA}};
  static constexpr double kSlope = 2 * std::numbers::sqrt2 / kSqrtPi, kCubic = 0.044715;
  static constexpr auto Gate(const auto& x) { return Logistic(kSlope * x * (1 + kCubic * x * x)); }
  static constexpr auto Value(const auto& v) { return v.a * Gate(v.a); }
  static constexpr auto GradA(const auto& v) { auto s = Gate(v.a); return v.g * s * (1 + v.a * (1 - s) * kSlope * (1 + 3 * kCubic * v.a * v.a)); } };
struct Silu { static constexpr Spec kSpec{"silu", 1, kFloats, {kA}};
  static constexpr auto Value(const auto& v) { return v.a / (1 + Exp(-v.a)); }
  static constexpr auto GradA(const auto& v) { auto s = Logistic(v.a); return v.g * s * (1 + v.a * (1 - s)); } };
struct Glu { static constexpr Spec kSpec{"glu", 2, kFloats, {kB, kA | kB}};
  static constexpr auto Value(const auto& v) { return v.a * Logistic(v.b); }
  static constexpr auto GradA(const auto& v) { return v.g * Logistic(v.b); }
  static constexpr auto GradB(const auto& v) { auto s = Logistic(v.b); return v.g * v.a * s * (1 - s); } };
struct Mish { static constexpr Spec kSpec{"mish", 1, kFloats, {kA}};
  static constexpr auto Gate(const auto& x) { return Tanh(Log1p(Exp(Select(x > 40, 40, x)))); }
  static constexpr auto Value(const auto& v) { return v.a * Gate(v.a); }
  static constexpr auto GradA(const auto& v) { auto t = Gate(v.a); return v.g * (t + v.a * Logistic(v.a) * (1 - t * t)); } };
struct Softplus { static constexpr Spec kSpec{"softplus", 3, kFloats, {kA | kB | kC}, 2};
  static constexpr auto Value(const auto& v) { auto x = v.a * v.b; return Select(x > v.c, v.a, Log1p(Exp(x)) / v.b); }
  static constexpr auto GradA(const auto& v) { auto x = v.a * v.b; return Select(x > v.c, v.g, v.g * Logistic(x)); } };
struct Softsign { static constexpr Spec kSpec{"softsign", 1, kToFloat, {kA}};
  static constexpr auto Value(const auto& v) { return v.a / (1 + Abs(v.a)); }
  static constexpr auto GradA(const auto& v) { auto scale = 1 + Abs(v.a); return v.g / (scale * scale); } };
struct LogSigmoid { static constexpr Spec kSpec{"logsigmoid", 1, kFloats, {kA}};
  static constexpr auto Value(const auto& v) { return Select(v.a < 0, v.a, 0) - Log1p(Exp(-Abs(v.a))); }
  static constexpr auto GradA(const auto& v) { return v.g * Logistic(-v.a); } };
struct Hardsigmoid { static constexpr Spec kSpec{"hardsigmoid", 1, kFloats, {kA}};
  static constexpr auto Value(const auto& v) { return UnitRamp(v.a); }
  static constexpr auto GradA(const auto& v) { return Select(Abs(v.a) < 3, v.g / 6, 0); } };
struct Hardswish { static constexpr Spec kSpec{"hardswish", 1, kFloats, {kA}};
  static constexpr auto Value(const auto& v) { return v.a * UnitRamp(v.a); }
  static constexpr auto GradA(const auto& v) { return Select(v.a <= -3, 0, Select(v.a < 3, v.g * (v.a / 3 + 0.5), v.g)); } };

// clang-format on

using AllFunctors = FunctorList<
    Neg, Absolute, Sign, Square, Cube, Reciprocal, SquareRoot, Rsqrt, NormRoot, Exponential,
    Exponential2, ExponentialM1, Logarithm, Logarithm2, Logarithm10, Logarithm1p, Sine, Cosine,
    Tangent, ArcSine, ArcCosine, ArcTangent, ArcTangent2, HyperbolicSine, HyperbolicCosine,
    HyperbolicTangent, ErrorFunction, InverseErrorFunction, RoundDown, RoundUp, RoundInward,
    RoundNearest, RoundScaled, Frac, NanToNum, Add, AddScaled, Sub, Mul, TrueDivide, TruncDivide,
    FloorDivide, TruncRemainder, FloorRemainder, Power, Lerp, Addcmul, Addcdiv, Maximum, Minimum,
    Clamp, AtLeast, AtMost, Within, ScaleGradient, Glu, Where, MaskedFill, MaskedScale,
    NormalFromUniform, Eq, Ne, Lt, Le, Gt, Ge, NanTest, InfTest, FiniteTest, LogicalNot, LogicalAnd,
    LogicalOr, LogicalXor, BitwiseNot, BitwiseAnd, BitwiseOr, BitwiseXor, LeftShift, RightShift,
    Sigmoid, Relu, Hardtanh, Threshold, LeakyRelu, Elu, Gelu, GeluTanh, Silu, Mish, Softplus,
    Softsign, LogSigmoid, Hardsigmoid, Hardswish, AreaSine, AreaCosine, AreaTangent, Hypotenuse,
    SignCopy, LogAddExp, XLogY, XLog1pY, ErrorComplement, SphericalBessel>;

}  // namespace oneflow::pointwise
