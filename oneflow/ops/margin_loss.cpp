#include "oneflow/ops/activation.api.h"
#include "oneflow/ops/along.api.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/loss_reduction.h"
#include "oneflow/ops/margin_loss.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

void RequireScoresAndLabels(const Tensor& input, const Tensor& target) {
  Require((input.rank() == 1 || input.rank() == 2) && input.size(-1) > 0,
          "expected scores of shape [C] or [N, C], but got ", input.shape());
  Require(target.dtype() == DType::kInt64, "class labels must be int64, but got ", target.dtype());
}

}  // namespace

Tensor MarginRankingLoss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                         double margin, std::string_view reduction) {
  Require(input1.rank() == input2.rank() && input1.rank() == target.rank(),
          "all three must have one rank, but got the shapes ", input1.shape(), ", ", input2.shape(),
          " and ", target.shape());
  const LossPrecision precision(input1, input2);
  const Tensor lead = Mul(target, Sub(precision.Widen(input1), input2));
  return precision.Reduce(ClampMin(Sub(margin, lead), 0), reduction);
}

Tensor CosineEmbeddingLoss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                           double margin, std::string_view reduction) {
  Require(
      target.rank() <= 1 && input1.rank() == target.rank() + 1 && input2.rank() == input1.rank(),
      "expected inputs [N, D] with a target [N], or [D] with [], but got ", input1.shape(), ", ",
      input2.shape(), " and ", target.shape());
  const LossPrecision precision(input1, input2);
  const Tensor a = precision.Widen(input1);
  const Tensor b = precision.Widen(input2);
  const auto dot = [](const Tensor& x, const Tensor& y) { return Sum(Mul(x, y), Dims{-1}); };
  const Tensor cosine = Div(dot(a, b), Sqrt(Mul(Add(dot(a, a), 1e-12), Add(dot(b, b), 1e-12))));
  const Tensor apart = Where(Eq(target, -1), ClampMin(Sub(cosine, margin), 0), 0);
  return precision.Reduce(Where(Eq(target, 1), Sub(1, cosine), apart), reduction);
}

Tensor MultiMarginLoss(const Tensor& input, const Tensor& target, int64_t p, double margin,
                       const Tensor& weight, std::string_view reduction) {
  Require<kValueError>(p == 1 || p == 2, "p must be 1 or 2, but got ", p);
  RequireScoresAndLabels(input, target);
  const LossPrecision precision(input, input);
  const Tensor scores = Reshape(precision.Widen(input), {-1, input.size(-1)});
  Require(target.rank() <= 1 && target.numel() == scores.size(0),
          "expected one label for each row of ", input.shape(), ", but got ", target.shape());
  const Tensor labels = Reshape(target, {scores.size(0), 1});
  const Tensor gaps = Relu(Add(Sub(scores, Gather(scores, 1, labels)), margin));
  Tensor losses = Mean(Scatter(p == 2 ? Square(gaps) : gaps, 1, labels, 0), Dims{1});
  if (weight) {
    Require(weight.shape() == Dims{scores.size(1)}, "expected a weight for each of ",
            scores.size(1), " classes, but got the shape ", weight.shape());
    losses = Mul(losses, IndexSelect(weight, 0, Flatten(target)));
  }
  return precision.Reduce(Reshape(losses, target.shape()), reduction);
}

Tensor MultilabelMarginLoss(const Tensor& input, const Tensor& target, std::string_view reduction) {
  RequireScoresAndLabels(input, target);
  Require(input.shape() == target.shape(), "the target's shape ", target.shape(),
          " must equal the input's shape ", input.shape());
  const LossPrecision precision(input, input);
  const Tensor scores = precision.Widen(input);
  const Tensor listed = Eq(Cumsum(Eq(target, -1), -1), 0);
  const Tensor labels = Where(listed, target, 0);
  const Tensor others =
      Eq(ScatterAdd(ZerosLike(target), -1, labels, Cast(listed, target.dtype())), 0);
  const Tensor gaps =
      Relu(Add(Sub(Unsqueeze(scores, -2), Unsqueeze(Gather(scores, -1, labels), -1)), 1));
  const Tensor counted = Where(LogicalAnd(Unsqueeze(listed, -1), Unsqueeze(others, -2)), gaps, 0);
  return precision.Reduce(Div(Sum(counted, Dims{-2, -1}), input.size(-1)), reduction);
}

}  // namespace oneflow::ops
