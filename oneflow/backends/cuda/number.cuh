#pragma once

#include "oneflow/backends/cuda/platform.cuh"

// The math vocabulary on one element of a device. See Note [Math vocabulary].
namespace oneflow::cuda {

// Functors are host code that the device may call, so all that they call must be both.
#define ONEFLOW_FRIEND friend __host__ __device__ __forceinline__

template <class V>
struct Truth {
  ONEFLOW_FRIEND Truth operator&(Truth a, Truth b) { return {a.raw && b.raw}; }
  ONEFLOW_FRIEND Truth operator|(Truth a, Truth b) { return {a.raw || b.raw}; }
  ONEFLOW_FRIEND Truth operator^(Truth a, Truth b) { return {a.raw != b.raw}; }
  ONEFLOW_FRIEND Truth operator!(Truth a) { return {!a.raw}; }
  ONEFLOW_FRIEND V Select(Truth mask, V a, V b) { return mask.raw ? a : b; }

  bool raw;
};

// T is float, double, int64_t, or bool, where every result is reduced to 0 or 1.
template <class T>
struct Number {
  using V = Number;
  using Mask = Truth<V>;
  static constexpr bool kIsFloat = static_cast<double>(T(0.5)) == 0.5;

  Number() = default;
  template <class Literal>
  __host__ __device__ Number(Literal value) : raw(static_cast<T>(value)) {}
  __host__ __device__ explicit Number(Mask mask) : raw(mask.raw) {}

  ONEFLOW_FRIEND Mask operator==(V a, V b) { return {a.raw == b.raw}; }
  ONEFLOW_FRIEND Mask operator!=(V a, V b) { return {a.raw != b.raw}; }
  ONEFLOW_FRIEND Mask operator<(V a, V b) { return {a.raw < b.raw}; }
  ONEFLOW_FRIEND Mask operator<=(V a, V b) { return {a.raw <= b.raw}; }
  ONEFLOW_FRIEND Mask operator>(V a, V b) { return b < a; }
  ONEFLOW_FRIEND Mask operator>=(V a, V b) { return b <= a; }
  ONEFLOW_FRIEND Mask IsNan(V a) { return {!(a == a).raw}; }  // NOLINT(misc-redundant-expression)

  ONEFLOW_FRIEND V operator-(V a) { return -a.Wrapping(); }
  ONEFLOW_FRIEND V operator+(V a, V b) { return a.Wrapping() + b.Wrapping(); }
  ONEFLOW_FRIEND V operator-(V a, V b) { return a.Wrapping() - b.Wrapping(); }
  ONEFLOW_FRIEND V operator*(V a, V b) { return a.Wrapping() * b.Wrapping(); }
  // The kernel reports an integer divisor of zero.
  ONEFLOW_FRIEND V operator/(V a, V b) {
    if constexpr (!kIsFloat) {
      if (b.raw == 0 || b.raw == -1) return -a;
    }
    return a.raw / b.raw;
  }
  ONEFLOW_FRIEND V operator&(V a, V b) { return a.Wrapping() & b.Wrapping(); }
  ONEFLOW_FRIEND V operator|(V a, V b) { return a.Wrapping() | b.Wrapping(); }
  ONEFLOW_FRIEND V operator^(V a, V b) { return a.Wrapping() ^ b.Wrapping(); }
  ONEFLOW_FRIEND V operator<<(V a, V b) { return b.Wrapping() < 64 ? a.Wrapping() << b.raw : 0; }
  ONEFLOW_FRIEND V operator>>(V a, V b) { return a.raw >> (b.Wrapping() < 64 ? b.raw : 63); }

#define ONEFLOW_UNARY(Name, function, of_integer) \
  ONEFLOW_FRIEND V Name(V a) {                    \
    if constexpr (kIsFloat) {                     \
      return function(a.raw);                     \
    } else {                                      \
      return of_integer;                          \
    }                                             \
  }
  ONEFLOW_UNARY(Abs, fabs, Select(a < 0, -a, a))
  ONEFLOW_UNARY(Floor, floor, a)
  ONEFLOW_UNARY(Ceil, ceil, a)
  ONEFLOW_UNARY(Trunc, trunc, a)
  ONEFLOW_UNARY(Round, rint, a)
#undef ONEFLOW_UNARY

  ONEFLOW_FRIEND V Sqrt(V a) { return sqrt(a.raw); }
  ONEFLOW_FRIEND V Exp(V a) { return exp(a.raw); }
  ONEFLOW_FRIEND V Exp2(V a) { return exp2(a.raw); }
  ONEFLOW_FRIEND V Expm1(V a) { return expm1(a.raw); }
  ONEFLOW_FRIEND V Log(V a) { return log(a.raw); }
  ONEFLOW_FRIEND V Log2(V a) { return log2(a.raw); }
  ONEFLOW_FRIEND V Log10(V a) { return log10(a.raw); }
  ONEFLOW_FRIEND V Log1p(V a) { return log1p(a.raw); }
  ONEFLOW_FRIEND V Sin(V a) { return sin(a.raw); }
  ONEFLOW_FRIEND V Cos(V a) { return cos(a.raw); }
  ONEFLOW_FRIEND V Tan(V a) { return tan(a.raw); }
  ONEFLOW_FRIEND V Asin(V a) { return asin(a.raw); }
  ONEFLOW_FRIEND V Acos(V a) { return acos(a.raw); }
  ONEFLOW_FRIEND V Atan(V a) { return atan(a.raw); }
  ONEFLOW_FRIEND V Atan2(V a, V b) { return atan2(a.raw, b.raw); }
  ONEFLOW_FRIEND V Sinh(V a) { return sinh(a.raw); }
  ONEFLOW_FRIEND V Cosh(V a) { return cosh(a.raw); }
  ONEFLOW_FRIEND V Tanh(V a) { return tanh(a.raw); }
  ONEFLOW_FRIEND V Asinh(V a) { return asinh(a.raw); }
  ONEFLOW_FRIEND V Acosh(V a) { return acosh(a.raw); }
  ONEFLOW_FRIEND V Atanh(V a) { return atanh(a.raw); }
  ONEFLOW_FRIEND V Hypot(V a, V b) { return hypot(a.raw, b.raw); }
  ONEFLOW_FRIEND V CopySign(V a, V b) { return copysign(a.raw, b.raw); }
  ONEFLOW_FRIEND V Erfc(V a) { return erfc(a.raw); }
  ONEFLOW_FRIEND V Erf(V a) { return erf(a.raw); }
  ONEFLOW_FRIEND V ErfInv(V a) {
#if defined(__CUDACC__) && !defined(__CUDA_ARCH__)
    return a;  // nvcc's pass for the host, whose copy is never called, has no erfinv.
#else
    return erfinv(a.raw);
#endif
  }

  ONEFLOW_FRIEND V Fmod(V a, V b) {
    if constexpr (kIsFloat) {
      return fmod(a.raw, b.raw);
    } else {
      return a - a / b * b;
    }
  }
  ONEFLOW_FRIEND V Pow(V a, V b) {
    if constexpr (kIsFloat) {
      return pow(a.raw, b.raw);
    } else {
      // As on the CPU, a negative power is 0 unless the base is 1 or -1.
      V result = static_cast<int64_t>(b.raw) >= 0 || (Abs(a) == 1).raw ? 1 : 0;
      for (uint64_t bits = b.Wrapping(); bits != 0; bits /= 2) {
        if (bits % 2 == 1) result = result * a;
        a = a * a;
      }
      return result;
    }
  }

  // For an integer, the type in which overflow is defined.
  __host__ __device__ auto Wrapping() const {
    if constexpr (kIsFloat) {
      return raw;
    } else {
      return static_cast<uint64_t>(raw);
    }
  }

  T raw;
};

#undef ONEFLOW_FRIEND

}  // namespace oneflow::cuda
