#include <cmath>
#include <limits>

#include "oneflow/dispatch/interpreter.h"
#include "oneflow/ops/complex.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/pointwise.h"
#include "oneflow/ops/reduce.api.h"

namespace oneflow::ops {
namespace {

bool IsBool(const Operand& operand) { return operand.dtype() == DType::kBool; }

Tensor AddScaled(const Operand& input, const Operand& other, const Scalar& alpha,
                 const Dest& dest) {
  static const PointwiseOp& op = FindPointwise("add_scaled");
  const DType dtype = CommonDType(std::array{input, other});
  Require(IsInexact(dtype) || !alpha.is_floating(), "alpha must be an integer for ", dtype,
          " tensors, but got ", alpha);
  return CallPointwise(op, {input, other, alpha}, dest);
}

bool IsIntegerOne(const Scalar& value) { return !value.is_floating() && value.Equals(1); }

double LargestFinite(DType dtype) {
  if (dtype == DType::kFloat16) return 0x1.ffcp15;
  if (dtype == DType::kBFloat16) return 0x1.fep127;
  return dtype == DType::kFloat32 ? std::numeric_limits<float>::max()
                                  : std::numeric_limits<double>::max();
}

}  // namespace

Tensor Round(const Tensor& input, int64_t decimals, const Dest& dest) {
  if (decimals == 0) return CallPointwise(FindPointwise("round"), {input}, dest);
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return CallPointwise(FindPointwise("round_scaled"),
                       {input, decimals > 0 ? scale : 1.0, decimals > 0 ? 1.0 : scale}, dest);
}

Tensor NanToNum(const Tensor& input, std::optional<double> nan, std::optional<double> posinf,
                std::optional<double> neginf, const Dest& dest) {
  if (IsComplex(input.dtype()))
    return Deliver(dest, FromPairs(NanToNum(ViewAsReal(Clone(input)), nan, posinf, neginf)));
  if (!IsFloating(input.dtype())) return Deliver(dest, Clone(input));
  const double largest = LargestFinite(input.dtype());
  return CallPointwise(
      FindPointwise("nan_to_num"),
      {input, nan.value_or(0.0), posinf.value_or(largest), neginf.value_or(-largest)}, dest);
}

Tensor Add(const Operand& input, const Operand& other, const Scalar& alpha, const Dest& dest) {
  static const PointwiseOp& op = FindPointwise("add");
  if (IsIntegerOne(alpha)) return CallPointwise(op, {input, other}, dest);
  return AddScaled(input, other, alpha, dest);
}

Tensor Sub(const Operand& input, const Operand& other, const Scalar& alpha, const Dest& dest) {
  static const PointwiseOp& op = FindPointwise("sub");
  Require<kNotImplementedError>(
      !IsBool(input) && !IsBool(other),
      "subtraction is not defined for bool. Use `~` to invert a mask, or `^` to compare two");
  if (IsIntegerOne(alpha)) return CallPointwise(op, {input, other}, dest);
  return AddScaled(input, other,
                   alpha.is_floating() ? Scalar(-alpha.To<double>()) : Scalar(-alpha.To<int64_t>()),
                   dest);
}

Tensor Div(const Operand& input, const Operand& other,
           std::optional<std::string_view> rounding_mode, const Dest& dest) {
  if (!rounding_mode) return TrueDivide(input, other, dest);
  if (rounding_mode == "floor") return FloorDivide(input, other, dest);
  Require(rounding_mode == "trunc", "rounding_mode must be None, 'trunc' or 'floor', but got '",
          *rounding_mode, "'");
  return CallPointwise(FindPointwise("trunc_divide"), {input, other}, dest);
}

Tensor Pow(const Operand& input, const Operand& exponent, const Dest& dest) {
  static const PointwiseOp& op = FindPointwise("pow");
  if (input.is_tensor() && !exponent.is_tensor() && !IsComplex(exponent.dtype())) {
    const Tensor& base = input.tensor();
    const Scalar& power = exponent.scalar();
    if (IsInexact(base.dtype())) {
      if (power.Equals(2)) return Square(base, dest);
      if (power.Equals(3)) return CallPointwise(FindPointwise("cube"), {base}, dest);
      if (power.Equals(0.5)) return Sqrt(base, dest);
      if (power.Equals(-0.5)) return Rsqrt(base, dest);
      if (power.Equals(-1)) return Reciprocal(base, dest);
    } else {
      Require(power.is_floating() || power.To<int64_t>() >= 0,
              "integers cannot be raised to the negative integer power ", power);
    }
  }
  return CallPointwise(op, {input, exponent}, dest);
}

Tensor Square(const Tensor& input, const Dest& dest) {
  static const PointwiseOp& op = FindPointwise("square");
  return CallPointwise(op, {input.dtype() == DType::kBool ? Cast(input, DType::kInt64) : input},
                       dest);
}

Tensor ClampMin(const Tensor& input, const Operand& min, const Dest& dest) {
  static const PointwiseOp& op = FindPointwise("at_least");
  return min.is_tensor() ? Maximum(input, min.tensor(), dest)
                         : CallPointwise(op, {input, min}, dest);
}

Tensor ClampMax(const Tensor& input, const Operand& max, const Dest& dest) {
  static const PointwiseOp& op = FindPointwise("at_most");
  return max.is_tensor() ? Minimum(input, max.tensor(), dest)
                         : CallPointwise(op, {input, max}, dest);
}

Tensor Clamp(const Tensor& input, const Operand& min, const Operand& max, const Dest& dest) {
  static const PointwiseOp& by_tensors = FindPointwise("clamp");
  static const PointwiseOp& by_numbers = FindPointwise("within");
  Require(min.present() || max.present(), "at least one of min and max must be given");
  if (!max.present()) return ClampMin(input, min, dest);
  if (!min.present()) return ClampMax(input, max, dest);
  return CallPointwise(min.is_tensor() || max.is_tensor() ? by_tensors : by_numbers,
                       {input, min, max}, dest);
}

Tensor Where(const Tensor& condition, const Operand& input, const Operand& other,
             const Dest& dest) {
  static const PointwiseOp& op = FindPointwise("where");
  if (condition.dtype() != DType::kUInt8) RequireMask(condition);
  return CallPointwise(op, {input, other, condition}, dest);
}

Tensor WhereSelf(const Tensor& input, const Tensor& condition, const Operand& other) {
  return Where(condition, input, other);
}

std::vector<Tensor> Where(const Tensor& condition) {
  return std::get<std::vector<Tensor>>(NonzeroAs(condition, /*as_tuple=*/true));
}

Tensor MaskedFill(const Tensor& input, const Tensor& mask, const Operand& value, const Dest& dest) {
  static const PointwiseOp& op = FindPointwise("masked_fill");
  RequireMask(mask);
  if (value.is_tensor()) {
    Require(value.tensor().rank() == 0,
            "the value must be a number or a 0-dim tensor, but has shape ", value.tensor().shape());
  } else {
    value.real().RequireFits(input.dtype());
  }
  if (dest.tensor) return CallPointwise(op, {input, value, mask}, dest);
  // The result is contiguous. One transposing copy is cheaper than one of the mask and one after.
  const bool crosses = input.shape() == mask.shape() && IsContiguous(mask.shape(), mask.strides());
  return Contiguous(CallPointwise(op, {crosses ? Contiguous(input) : input, value, mask}, dest));
}

Tensor Isclose(const Tensor& input, const Tensor& other, double rtol, double atol, bool equal_nan) {
  RequireOneDType(input, other);
  Require(rtol >= 0 && atol >= 0, "tolerances cannot be negative, but got rtol=", rtol,
          " and atol=", atol);
  const GradModeScope no_grad(false);
  const DType dtype = IsInexact(input.dtype()) ? input.dtype() : DefaultDType();
  const Tensor reference = Cast(other, dtype);
  const Tensor error = Abs(Sub(Cast(input, dtype), reference));
  const Tensor within =
      LogicalAnd(Isfinite(error), Le(error, Add(Abs(Mul(reference, rtol)), atol)));
  const Tensor close = LogicalOr(Eq(input, other), within);
  return equal_nan ? LogicalOr(close, LogicalAnd(Isnan(input), Isnan(other))) : close;
}

bool Allclose(const Tensor& input, const Tensor& other, double rtol, double atol, bool equal_nan) {
  return Item(All(Isclose(input, other, rtol, atol, equal_nan))).To<bool>();
}

bool Equal(const Tensor& input, const Tensor& other) {
  return input.shape() == other.shape() && Item(All(Eq(input, other))).To<bool>();
}

}  // namespace oneflow::ops
