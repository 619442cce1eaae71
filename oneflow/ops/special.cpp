#include "oneflow/ops/special.h"

#include <cmath>
#include <numbers>

#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

using special::Function;

constexpr double kLogRootTwoPi = 0.9189385332046727;

// Null where there is no formula.
Tensor SlopeOfFirst(Function function, const Tensor& a, const Tensor& b, const Tensor& y) {
  switch (function) {
    case Function::kLogGamma:
      return Digamma(a);
    case Function::kPolygamma:
      return ApplySpecial(function, {a, Add(b, 1)});
    case Function::kScaledBessel0:
      return Sub(SpecialI1e(a), Mul(Sign(a), y));
    case Function::kScaledBessel1: {
      const Tensor is_zero = Eq(a, 0);
      const Tensor decay = Add(Sign(a), Reciprocal(Where(is_zero, 1, a)));
      return Where(is_zero, 0.5, Sub(SpecialI0e(a), Mul(y, decay)));
    }
    case Function::kScaledErfc:
      return Mul(Sub(Mul(a, y), std::numbers::inv_sqrtpi), 2);
    case Function::kLogNormalCdf:
      return Exp(Sub(Sub(-kLogRootTwoPi, y), Square(a), 0.5));
    case Function::kNormalQuantile:
      return Exp(Add(kLogRootTwoPi, Square(y), 0.5));
    case Function::kGammaSample:
      return ApplySpecial(Function::kGammaSampleSlope, {a, y});
    case Function::kPoissonSample:
      return ZerosLike(a);
    default:
      return {};
  }
}

Tensor SlopeOfSecond(Function function, const Tensor& a, const Tensor& b) {
  if (function == Function::kZeta) return Mul(Neg(a), SpecialZeta(Add(a, 1), b));
  if (function != Function::kLowerGamma && function != Function::kUpperGamma) return {};
  const Tensor density = Exp(Sub(Sub(Xlogy(Sub(a, 1), b), b), Lgamma(a)));
  return function == Function::kLowerGamma ? density : Neg(density);
}

void SpecialGrad(GradContext& context) {
  const Function function = context.attrs().As<special::SpecialAttrs>().function;
  for (size_t i = 0; i < 2; ++i) {
    if (!context.needs(i)) continue;
    const Tensor slope =
        i == 0 ? SlopeOfFirst(function, context.input(0), context.input(1), context.output())
               : SlopeOfSecond(function, context.input(0), context.input(1));
    Require<kNotImplementedError>(slope.defined(), "there is no derivative for operand ", i);
    context.Set(i, Mul(context.grad(), slope));
  }
}

constexpr SaveMask kOperands = SaveInput(0) | SaveInput(1);

const OpExpr kSpecial{
    .name = "special",
    .infer =
        [](InferContext& context) {
          const Tensor& first = context.inputs[0];
          for (const Tensor& input : context.inputs) {
            if (!input) continue;
            RequireFloating(input);
            Require(input.shape() == first.shape(), "the operands differ in shape");
          }
          context.Output(first.shape(), first.dtype());
        },
    .grad = SpecialGrad,
    .saves = {kOperands | SaveOutput(), kOperands},
};

Tensor OfOne(Function function, const Tensor& input) {
  return ApplySpecial(function, {ToInexact(input)});
}

Tensor OfTwo(Function function, const Operand& a, const Operand& b) {
  Require<kTypeError>(a.is_tensor() || b.is_tensor(), "expected at least one tensor");
  const DType common = CommonDType(std::array{a, b});
  const bool first_leads = a.is_tensor() && (!b.is_tensor() || a.tensor().device() != Device{});
  const TensorOptions options{IsInexact(common) ? common : DefaultDType(),
                              (first_leads ? a : b).tensor().device()};
  const auto convert = [&](const Operand& operand) {
    if (!operand.is_tensor()) return Full({}, operand, options);
    return operand.tensor().rank() == 0 ? To(operand.tensor(), options)
                                        : Cast(operand.tensor(), *options.dtype);
  };
  return ApplySpecial(function, {convert(a), convert(b)});
}

Tensor Unscaled(Function function, const Tensor& input) {
  return InComputeType(input,
                       [&](const Tensor& x) { return Mul(OfOne(function, x), Exp(Abs(x))); });
}

}  // namespace

Tensor ApplySpecial(Function function, TensorSpan operands) {
  std::vector<Tensor> inputs = BroadcastTensors(operands);
  inputs.resize(3);
  return Apply(kSpecial, inputs, Attrs(special::SpecialAttrs{function}));
}

Tensor Lgamma(const Tensor& input) { return OfOne(Function::kLogGamma, input); }
Tensor Digamma(const Tensor& input) { return Polygamma(0, input); }

Tensor Polygamma(int64_t n, const Tensor& input) {
  Require(n >= 0, "the order cannot be negative, but got ", n);
  return ApplySpecial(Function::kPolygamma,
                      {ToInexact(input), NewFull(input, {}, n, {DType::kFloat64})});
}

Tensor PolygammaOfSelf(const Tensor& input, int64_t n) { return Polygamma(n, input); }

Tensor Mvlgamma(const Tensor& input, int64_t p) {
  Require(p >= 1, "p must be at least 1, but got ", p);
  Require(input.dtype() != DType::kBool, "not defined for bool tensors");
  return InComputeType(input, [&](const Tensor& x) {
    const Tensor shifted = Sub(Unsqueeze(x, -1), ArangeTo(p, TensorOptions::Like(x)), 0.5);
    const auto count = static_cast<double>(p);
    return Add(Sum(Lgamma(shifted), Dims{-1}),
               count * (count - 1) / 4 * std::log(std::numbers::pi));
  });
}

Tensor Igamma(const Tensor& input, const Tensor& other) {
  return OfTwo(Function::kLowerGamma, input, other);
}

Tensor Igammac(const Tensor& input, const Tensor& other) {
  return OfTwo(Function::kUpperGamma, input, other);
}

Tensor I0(const Tensor& input) { return Unscaled(Function::kScaledBessel0, input); }
Tensor SpecialI1(const Tensor& input) { return Unscaled(Function::kScaledBessel1, input); }
Tensor SpecialI0e(const Tensor& input) { return OfOne(Function::kScaledBessel0, input); }
Tensor SpecialI1e(const Tensor& input) { return OfOne(Function::kScaledBessel1, input); }
Tensor SpecialErfcx(const Tensor& input) { return OfOne(Function::kScaledErfc, input); }
Tensor SpecialLogNdtr(const Tensor& input) { return OfOne(Function::kLogNormalCdf, input); }
Tensor SpecialNdtri(const Tensor& input) { return OfOne(Function::kNormalQuantile, input); }

Tensor SpecialZeta(const Operand& input, const Operand& other) {
  return OfTwo(Function::kZeta, input, other);
}

Tensor SpecialNdtr(const Tensor& input) {
  return InComputeType(
      input, [](const Tensor& x) { return Mul(Erfc(Div(x, -std::numbers::sqrt2)), 0.5); });
}

Tensor SpecialEntr(const Tensor& input) {
  return Where(Lt(input, 0), -HUGE_VAL, Neg(Xlogy(input, input)));
}

Tensor SpecialXlog1py(const Operand& input, const Operand& other, const Dest& dest) {
  return CallPointwise(FindPointwise("xlog1py"), {input, other}, dest);
}

}  // namespace oneflow::ops
