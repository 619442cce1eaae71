#include <algorithm>
#include <numbers>

#include "oneflow/ops/complex.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/view.h"

// The pointwise ops of complex numbers, in real ones. See Note [Complex tensors].
namespace oneflow::ops {
namespace {

// A result that is real or bool has no `im`.
struct Parts {
  Tensor re;
  Tensor im;
};

Parts operator-(const Parts& z) { return {Neg(z.re), Neg(z.im)}; }
Parts operator+(const Parts& a, const Parts& b) { return {Add(a.re, b.re), Add(a.im, b.im)}; }
Parts operator-(const Parts& a, const Parts& b) { return {Sub(a.re, b.re), Sub(a.im, b.im)}; }
Parts operator+(const Parts& z, double number) { return {Add(z.re, number), z.im}; }
Parts operator*(const Parts& z, double factor) { return {Mul(z.re, factor), Mul(z.im, factor)}; }
Parts operator*(const Parts& a, const Parts& b) {
  return {Addcmul(Mul(a.re, b.re), a.im, b.im, -1), Addcmul(Mul(a.re, b.im), a.im, b.re)};
}

// The conjugate that makes the divisor real is scaled first, so that no square overflows.
Parts operator/(const Parts& a, const Parts& b) {
  const Tensor size = Detach(Maximum(Abs(b.re), Abs(b.im)));
  const Tensor is_zero = Eq(size, 0);
  const Tensor scale = Where(is_zero, 1, size);
  const Parts conjugate{Where(is_zero, 1, Div(b.re, scale)), Neg(Div(b.im, scale))};
  const Parts top = a * conjugate;
  const Tensor bottom = Addcmul(Mul(b.re, conjugate.re), b.im, conjugate.im, -1);
  return {Div(top.re, bottom), Div(top.im, bottom)};
}

Parts Choose(const Tensor& mask, const Parts& a, const Parts& b) {
  return {Where(mask, a.re, b.re), Where(mask, a.im, b.im)};
}

Parts Constant(const Parts& like, double value) {
  return {NewFull(like.re, {}, value), NewZeros(like.re, {})};
}

Tensor IsZero(const Parts& z) { return LogicalAnd(Eq(z.re, 0), Eq(z.im, 0)); }
Parts Inverse(const Parts& z) { return Constant(z, 1) / z; }
Parts TimesI(const Parts& z) { return {Neg(z.im), z.re}; }
Parts OverI(const Parts& z) { return {z.im, Neg(z.re)}; }

Parts Exponential(const Parts& z) {
  const Tensor size = Exp(z.re);
  return {Mul(size, Cos(z.im)), Mul(size, Sin(z.im))};
}

Parts ExponentialM1(const Parts& z) {
  return {Sub(Mul(Expm1(z.re), Cos(z.im)), Square(Sin(Mul(z.im, 0.5))), 2),
          Mul(Exp(z.re), Sin(z.im))};
}

Parts Logarithm(const Parts& z) { return {Log(Hypot(z.re, z.im)), Atan2(z.im, z.re)}; }

Parts Logarithm1p(const Parts& z) {
  const Parts far = Logarithm(z + 1);
  const Tensor is_near = Lt(Hypot(z.re, z.im), 0.5);
  const Tensor growth = Addcmul(Mul(z.re, Add(z.re, 2)), z.im, z.im);
  return {Where(is_near, Mul(Log1p(Where(is_near, growth, 0)), 0.5), far.re), far.im};
}

// The larger part comes from a sum that cannot cancel, and the other from that.
Parts SquareRoot(const Parts& z) {
  const Tensor right = Ge(z.re, 0);
  const Tensor large = Sqrt(Mul(Add(Where(right, z.re, Neg(z.re)), Hypot(z.re, z.im)), 0.5));
  const Tensor small = Div(z.im, Where(Eq(large, 0), 1, Mul(large, 2)));
  return {Where(right, large, Abs(small)), Where(right, small, Copysign(large, z.im))};
}

Parts HyperbolicSine(const Parts& z) {
  return {Mul(Sinh(z.re), Cos(z.im)), Mul(Cosh(z.re), Sin(z.im))};
}

Parts HyperbolicCosine(const Parts& z) {
  return {Mul(Cosh(z.re), Cos(z.im)), Mul(Sinh(z.re), Sin(z.im))};
}

// By the addition theorem, in which nothing overflows.
Parts HyperbolicTangent(const Parts& z) {
  const Tensor along = Tanh(z.re);
  const Tensor across = Tan(z.im);
  return Parts{along, across} / Parts{NewOnes(along, {}), Mul(along, across)};
}

Parts Power(const Parts& base, const Parts& exponent) {
  const Tensor vanishes = LogicalAnd(IsZero(base), Gt(exponent.re, 0));
  const Tensor is_plain = LogicalOr(vanishes, LogicalAnd(IsZero(base), IsZero(exponent)));
  const Parts power = Exponential(exponent * Logarithm(Choose(is_plain, Constant(base, 1), base)));
  return Choose(vanishes, Constant(base, 0), power);
}

struct Rule {
  std::string_view name;
  Parts (*formula)(const Parts* z);
};

// clang-format off: one line a formula.
constexpr Rule kRules[] = {
    {"neg", [](const Parts* z) { return -z[0]; }},
    {"abs", [](const Parts* z) { return Parts{Hypot(z->re, z->im)}; }},
    {"square", [](const Parts* z) { return z[0] * z[0]; }},
    {"cube", [](const Parts* z) { return z[0] * z[0] * z[0]; }},
    {"reciprocal", [](const Parts* z) { return Inverse(*z); }},
    {"sqrt", [](const Parts* z) { return SquareRoot(*z); }},
    {"rsqrt", [](const Parts* z) { return Inverse(SquareRoot(*z)); }},
    {"exp", [](const Parts* z) { return Exponential(*z); }},
    {"exp2", [](const Parts* z) { return Exponential(*z * std::numbers::ln2); }},
    {"expm1", [](const Parts* z) { return ExponentialM1(*z); }},
    {"log", [](const Parts* z) { return Logarithm(*z); }},
    {"log2", [](const Parts* z) { return Logarithm(*z) * std::numbers::log2e; }},
    {"log10", [](const Parts* z) { return Logarithm(*z) * std::numbers::log10e; }},
    {"log1p", [](const Parts* z) { return Logarithm1p(*z); }},
    {"sin", [](const Parts* z) { return OverI(HyperbolicSine(TimesI(*z))); }},
    {"cos", [](const Parts* z) { return HyperbolicCosine(TimesI(*z)); }},
    {"tan", [](const Parts* z) { return OverI(HyperbolicTangent(TimesI(*z))); }},
    {"sinh", [](const Parts* z) { return HyperbolicSine(*z); }},
    {"cosh", [](const Parts* z) { return HyperbolicCosine(*z); }},
    {"tanh", [](const Parts* z) { return HyperbolicTangent(*z); }},
    {"sigmoid", [](const Parts* z) { return HyperbolicTangent(*z * 0.5) * 0.5 + 0.5; }},
    {"add", [](const Parts* z) { return z[0] + z[1]; }},
    {"add_scaled", [](const Parts* z) { return z[0] + z[1] * z[2]; }},
    {"sub", [](const Parts* z) { return z[0] - z[1]; }},
    {"mul", [](const Parts* z) { return z[0] * z[1]; }},
    {"true_divide", [](const Parts* z) { return z[0] / z[1]; }},
    {"pow", [](const Parts* z) { return Power(z[0], z[1]); }},
    {"lerp", [](const Parts* z) { return z[0] + z[2] * (z[1] - z[0]); }},
    {"addcmul", [](const Parts* z) { return z[0] + z[3] * z[1] * z[2]; }},
    {"addcdiv", [](const Parts* z) { return z[0] + z[3] * z[1] / z[2]; }},
    {"where", [](const Parts* z) { return Choose(Ne(z[2].re, 0), z[0], z[1]); }},
    {"masked_fill", [](const Parts* z) { return Choose(Ne(z[2].re, 0), z[1], z[0]); }},
    {"eq", [](const Parts* z) { return Parts{LogicalAnd(Eq(z[0].re, z[1].re), Eq(z[0].im, z[1].im))}; }},
    {"ne", [](const Parts* z) { return Parts{LogicalOr(Ne(z[0].re, z[1].re), Ne(z[0].im, z[1].im))}; }},
    {"isnan", [](const Parts* z) { return Parts{LogicalOr(Isnan(z->re), Isnan(z->im))}; }},
    {"isinf", [](const Parts* z) { return Parts{LogicalOr(Isinf(z->re), Isinf(z->im))}; }},
    {"isfinite", [](const Parts* z) { return Parts{LogicalAnd(Isfinite(z->re), Isfinite(z->im))}; }},
    {"logical_not", [](const Parts* z) { return Parts{IsZero(*z)}; }},
};
// clang-format on

Parts PartsOf(const Operand& operand, const TensorOptions& real) {
  if (!operand.is_tensor())
    return {Full({}, operand.real(), real), Full({}, operand.imaginary(), real)};
  // A 0-dim CPU tensor goes with any device.
  const Tensor& given = operand.tensor();
  const bool is_number = given.rank() == 0 && given.device() == Device{};
  const Tensor tensor = is_number ? To(given, {.device = real.device}) : given;
  if (!IsComplex(tensor.dtype())) return {Cast(tensor, *real.dtype), Zeros({}, real)};
  const std::vector<Tensor> parts = Unbind(Cast(ViewAsReal(tensor), *real.dtype), -1);
  return {parts[0], parts[1]};
}

}  // namespace

Tensor ComplexPointwise(const pointwise::Spec& spec, std::span<const Operand> operands,
                        const Dest& dest) {
  const DType dtype = CommonDType(operands.first(spec.arity - spec.parameters));
  const Rule* const rule = std::ranges::find(kRules, spec.name, &Rule::name);
  Require<kNotImplementedError>(rule != std::end(kRules) && IsComplex(dtype),
                                "not defined for complex numbers");
  TensorOptions real{RealType(dtype), Device{}};
  for (const Operand& operand : operands) {
    if (operand.is_tensor() && operand.tensor().device() != Device{})
      real.device = operand.tensor().device();
  }
  std::array<Parts, pointwise::kMaxOperands> parts;
  for (size_t i = 0; i < operands.size(); ++i) {
    // The formula's steps may save what the result is about to overwrite.
    const bool overwritten = dest.in_place && GradEnabled() && operands[i].is_tensor() &&
                             &operands[i].tensor().storage() == &dest.tensor->storage();
    parts[i] =
        overwritten ? PartsOf(Clone(operands[i].tensor()), real) : PartsOf(operands[i], real);
  }
  const Parts value = rule->formula(parts.data());
  const Tensor result = value.im ? Complex(value.re, value.im) : value.re;
  if (!dest.tensor || dest.in_place) return Deliver(dest, result);
  return WriteOut(*dest.tensor, result, /*cast=*/true);
}

}  // namespace oneflow::ops
