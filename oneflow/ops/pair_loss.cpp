#include <numbers>

#include "oneflow/dispatch/interpreter.h"
#include "oneflow/ops/activation.api.h"
#include "oneflow/ops/loss_reduction.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/pair_loss.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

// Only where values can be read without waiting. Elsewhere such an input gives NaN.
void RequireProbabilities(const Tensor& values, const char* name) {
  if (Tracing() || !values.device().is_cpu() || values.device().is_global()) return;
  Require(Item(All(LogicalAnd(Ge(values, 0), Le(values, 1)))).To<bool>(), "all of the ", name,
          " must be between 0 and 1");
}

// Half the square of the difference up to `delta`, and its tangent beyond.
Tensor Huber(const Tensor& difference, double delta) {
  return Where(Lt(Abs(difference), delta), Mul(Square(difference), 0.5),
               Mul(Sub(Abs(difference), 0.5 * delta), delta));
}

}  // namespace

Tensor BinaryCrossEntropy(const Tensor& input, const Tensor& target, const Tensor& weight,
                          std::string_view reduction) {
  Require<kValueError>(input.shape() == target.shape(), "the target's shape ", target.shape(),
                       " must equal the input's shape ", input.shape());
  const LossPrecision precision(input, target);
  const Tensor x = precision.Widen(input);
  const Tensor y = precision.Widen(target);
  RequireProbabilities(x, "input");
  RequireProbabilities(y, "target");
  // The gradient is (x - y) / max(x * (1 - x), kLeast), so next to 0 and 1 a term that is zero but
  // has that slope stands in for the logarithms.
  constexpr double kLeast = 1e-12F;
  const Tensor fixed = Detach(x);
  const Tensor extreme = Lt(Mul(fixed, Sub(1, fixed)), kLeast);
  const Tensor p = Where(extreme, fixed, x);
  const Tensor slope = Where(extreme, Div(Sub(fixed, Detach(y)), kLeast), 0);
  Tensor losses =
      Sub(Mul(Sub(y, 1), ClampMin(Log1p(Neg(p)), -100)), Mul(y, ClampMin(Log(p), -100)));
  losses = Addcmul(losses, Sub(x, fixed), slope);
  if (weight) losses = Mul(losses, Expand(weight, input.shape()));
  return precision.Reduce(losses, reduction);
}

Tensor KlDiv(const Tensor& input, const Tensor& target, std::string_view reduction,
             bool log_target) {
  const LossPrecision precision(input, target);
  const Tensor x = precision.Widen(input);
  const Tensor y = precision.Widen(target);
  const Tensor losses = log_target ? Mul(Exp(y), Sub(y, x)) : Sub(Xlogy(y, y), Mul(y, x));
  if (reduction != "batchmean") return precision.Reduce(losses, reduction);
  return precision.Round(Div(Sum(losses), input.rank() == 0 ? 1 : input.size(0)));
}

Tensor SmoothL1Loss(const Tensor& input, const Tensor& target, std::string_view reduction,
                    double beta) {
  Require(beta >= 0, "beta cannot be negative, but got ", beta);
  const LossPrecision precision(input, target);
  const Tensor difference = Sub(precision.Widen(input), target);
  return precision.Reduce(beta == 0 ? Abs(difference) : Div(Huber(difference, beta), beta),
                          reduction);
}

Tensor HuberLoss(const Tensor& input, const Tensor& target, std::string_view reduction,
                 double delta) {
  Require(delta > 0, "delta must be positive, but got ", delta);
  const LossPrecision precision(input, target);
  return precision.Reduce(Huber(Sub(precision.Widen(input), target), delta), reduction);
}

Tensor SoftMarginLoss(const Tensor& input, const Tensor& target, std::string_view reduction) {
  const LossPrecision precision(input, input);
  const Tensor margins = Mul(precision.Widen(input), Expand(target, input.shape()));
  return precision.Reduce(Neg(Logsigmoid(margins)), reduction);
}

Tensor HingeEmbeddingLoss(const Tensor& input, const Tensor& target, double margin,
                          std::string_view reduction) {
  const LossPrecision precision(input, input);
  const Tensor x = precision.Widen(input);
  return precision.Reduce(
      Add(Where(Ne(target, -1), x, 0), Where(Ne(target, 1), ClampMin(Sub(margin, x), 0), 0)),
      reduction);
}

Tensor PoissonNllLoss(const Tensor& input, const Tensor& target, bool log_input, bool full,
                      double eps, std::string_view reduction) {
  const LossPrecision precision(input, target);
  const Tensor x = precision.Widen(input);
  const Tensor y = precision.Widen(target);
  Tensor losses = log_input ? Sub(Exp(x), Mul(y, x)) : Sub(x, Mul(y, Log(Add(x, eps))));
  if (full) {
    const Tensor n = ClampMin(y, 1);
    const Tensor stirling = Add(Mul(n, Sub(Log(n), 1)), Log(Mul(n, 2 * std::numbers::pi)), 0.5);
    losses = Add(losses, Where(Gt(y, 1), stirling, 0));
  }
  return precision.Reduce(losses, reduction);
}

}  // namespace oneflow::ops
