#include <cmath>
#include <numbers>

#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/derived.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

Tensor IsExactly(const Tensor& input, double infinity) {
  return Eq(Cast(input, ComputeType(input.dtype())), infinity);
}

}  // namespace

Tensor Positive(const Tensor& input) {
  Require(input.dtype() != DType::kBool, "not defined for bool tensors");
  return input;
}

Tensor Rsub(const Tensor& input, const Operand& other, const Scalar& alpha) {
  return Sub(other, input, alpha);
}

Tensor Fmax(const Tensor& input, const Tensor& other) {
  return Where(LogicalOr(Ge(input, other), Isnan(other)), input, other);
}

Tensor Fmin(const Tensor& input, const Tensor& other) {
  return Where(LogicalOr(Le(input, other), Isnan(other)), input, other);
}

Tensor Heaviside(const Tensor& input, const Tensor& values) {
  RequireOneDType(input, values);
  return Where(Eq(input, 0), values, Gt(input, 0));
}

Tensor Signbit(const Tensor& input) {
  if (!IsFloating(input.dtype())) return Lt(input, 0);
  return Lt(Copysign(NewOnes(input, {}), Detach(input)), 0);
}

Tensor Isposinf(const Tensor& input) { return IsExactly(input, HUGE_VAL); }
Tensor Isneginf(const Tensor& input) { return IsExactly(input, -HUGE_VAL); }

Tensor Sinc(const Tensor& input) {
  return InComputeType(input, [](const Tensor& x) {
    const Tensor angle = Mul(x, std::numbers::pi);
    const Tensor is_zero = Eq(x, 0);
    const Tensor divisor = Where(is_zero, 1, angle);
    // The parabola gives zero its derivatives.
    return Where(is_zero, Sub(1, Square(angle), 1.0 / 6), Div(Sin(divisor), divisor));
  });
}

Tensor Logit(const Tensor& input, std::optional<double> eps) {
  return InComputeType(input, [&](const Tensor& x) {
    const Tensor p =
        eps.value_or(-1) < 0 ? x : Where(Lt(x, *eps), *eps, Where(Gt(x, 1 - *eps), 1 - *eps, x));
    return Log(Div(p, Sub(1, p)));
  });
}

Tensor Deg2rad(const Tensor& input) { return Mul(input, std::numbers::pi / 180); }
Tensor Rad2deg(const Tensor& input) { return Mul(input, 180 / std::numbers::pi); }

Tensor FloatPower(const Operand& input, const Operand& exponent) {
  Require<kTypeError>(input.is_tensor() || exponent.is_tensor(), "expected at least one tensor");
  const auto widened = [](const Operand& operand) {
    if (!operand.is_tensor()) return Tensor();
    return Cast(operand.tensor(), PromoteTypes(operand.dtype(), DType::kFloat64));
  };
  const Tensor base = widened(input);
  const Tensor power = widened(exponent);
  return Pow(base ? Operand(base) : input, power ? Operand(power) : exponent);
}

Tensor Ldexp(const Tensor& input, const Tensor& other) {
  const DType common = CommonDType(std::array<Operand, 2>{input, other});
  // In one factor, or a narrow one, the power would overflow before the product does.
  const Tensor power = Cast(other, DType::kFloat64);
  const Tensor half = Clamp(Trunc(Div(Detach(power), 2)), -1000, 1000);
  const Tensor wide = Cast(input, PromoteTypes(common, DType::kFloat64));
  return Cast(Mul(Mul(wide, Exp2(half)), Exp2(Sub(power, half))),
              IsInexact(common) ? common : DefaultDType());
}

Tensor Logaddexp2(const Tensor& input, const Tensor& other) {
  const DType dtype = CommonDType(std::array<Operand, 2>{input, other});
  Require<kNotImplementedError>(IsFloating(dtype), "not defined for ", dtype, " tensors");
  const auto natural = [&](const Tensor& x) {
    return Mul(Cast(x, ComputeType(dtype)), std::numbers::ln2);
  };
  return Cast(Div(Logaddexp(natural(input), natural(other)), std::numbers::ln2), dtype);
}

Tensor Filled(const Tensor& input, const Operand& value) {
  return FillInPlace(Clone(input), value);
}

std::tuple<Tensor, Tensor> Frexp(const Tensor& input) {
  RequireFloating(input);
  const Tensor size = Abs(Cast(Detach(input), DType::kFloat64));
  // The logarithm may have rounded to either side of a whole number.
  const Tensor guess = Round(NanToNum(Log2(size), 0, 0, 0));
  const Tensor is_above = LogicalAnd(Ge(Ldexp(size, Neg(guess)), 1), Isfinite(size));
  const Tensor exponent = Cast(Add(guess, is_above), DType::kInt32);
  return {Ldexp(input, Neg(exponent)), exponent};
}

// Euclid's steps at least halve the product of the two, which bounds their number.
Tensor Gcd(const Tensor& input, const Tensor& other) {
  const DType dtype = CommonDType(std::array<Operand, 2>{input, other});
  Require<kNotImplementedError>(IsInteger(dtype), "not defined for ", dtype, " tensors");
  Tensor a = Cast(input, dtype);
  Tensor b = Cast(other, dtype);
  for (int64_t step = 0; step <= 16 * SizeOf(dtype); ++step) {
    const Tensor is_done = Eq(b, 0);
    const Tensor rest = Fmod(a, Add(b, is_done));
    a = Where(is_done, a, b);
    b = rest;
  }
  return Abs(a);
}

Tensor Lcm(const Tensor& input, const Tensor& other) {
  const Tensor factor = FloorDivide(input, ClampMin(Gcd(input, other), 1));
  // A narrow result wraps after its sign is dropped, as in PyTorch.
  const DType wide = PromoteTypes(factor.dtype(), DType::kInt32);
  return Cast(Abs(Mul(Cast(factor, wide), Cast(other, wide))), factor.dtype());
}

Tensor CastTo(const Tensor& input, DType dtype) { return To(input, {dtype}); }

Tensor BiasAdd(const Tensor& x, const Tensor& bias, int64_t axis) {
  Require(x.rank() > 0 && bias.shape() == Dims{x.size(axis)}, "a bias of shape ", bias.shape(),
          " does not fit dimension ", axis, " of ", x.shape());
  Dims shape(x.rank() - WrapDim(axis, x.rank()), 1);
  shape[0] = bias.size(0);
  return Add(x, View(bias, shape));
}

}  // namespace oneflow::ops
