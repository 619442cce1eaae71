#include "oneflow/dispatch/interpreter.h"
#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/ops/activation.api.h"
#include "oneflow/ops/along.api.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/loss.api.h"
#include "oneflow/ops/loss_reduction.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/selection.h"
#include "oneflow/ops/square_sum.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

const OpExpr kCrossEntropyBackward{
    .name = "cross_entropy_backward",
    .infer =
        [](InferContext& context) {
          context.Output(context.inputs[1].shape(), context.inputs[1].dtype());
        },
};

void CrossEntropyGrad(GradContext& context) {
  const Tensor logits = context.input(0);
  const Tensor labels = context.input(1);
  if (!GradEnabled()) {
    context.Set(0, Apply(kCrossEntropyBackward, {context.grad(), logits, labels}, context.attrs()));
    return;
  }
  const Tensor ignored = Eq(labels, context.attrs().As<CrossEntropyAttrs>().ignore_index);
  const Tensor is_label =
      Eq(Unsqueeze(labels, 1), ArangeTo(logits.size(1), TensorOptions::Like(labels)));
  const Tensor error = Sub(Softmax(logits, 1), Cast(is_label, logits.dtype()));
  context.Set(0, Mul(error, Unsqueeze(MaskedFill(context.grad(), ignored, 0), 1)));
}

const OpExpr kCrossEntropy{
    .name = "cross_entropy",
    .infer =
        [](InferContext& context) {
          const Tensor& logits = context.inputs[0];
          context.Output({logits.size(0)}, ComputeType(logits.dtype()));
        },
    .grad = CrossEntropyGrad,
    .saves = {SaveInput(0) | SaveInput(1)},
};

int64_t ClassDim(const Tensor& input, const Tensor& weight) {
  Require(input.rank() > 0 && IsFloating(input.dtype()),
          "expected a floating-point input of shape [C] or [N, C, ...], but got ", input.dtype(),
          " of shape ", input.shape());
  const int64_t dim = input.rank() > 1 ? 1 : 0;
  if (weight) {
    Require(weight.shape() == Dims{input.size(dim)} && weight.dtype() == input.dtype(),
            "expected a ", input.dtype(), " weight for each of ", input.size(dim),
            " classes, but got ", weight.dtype(), " of shape ", weight.shape());
  }
  return dim;
}

// A classification problem of any rank, as one row of scores and one label for each sample.
class LabelledRows {
 public:
  LabelledRows(const Tensor& input, const Tensor& target, const Tensor& weight,
               int64_t ignore_index)
      : target_shape_(target.shape()) {
    const int64_t dim = ClassDim(input, weight);
    Dims expected = input.shape();
    expected.erase_at(dim);
    if (expected.empty() && target.numel() == 1) target_shape_ = expected;
    Require<kValueError>(expected.empty() || (target.rank() > 0 && target.size(0) == input.size(0)),
                         "the input of shape ", input.shape(), " and the target of shape ",
                         target.shape(), " differ in batch size");
    Require(target_shape_ == expected, "expected labels of shape ", expected,
            " for an input of shape ", input.shape(), ", but got ", target.shape());
    Require(target.dtype() == DType::kInt64 || target.dtype() == DType::kUInt8,
            "class labels must be int64, but got ", target.dtype());
    labels = Flatten(Cast(target, DType::kInt64));
    scores = input.rank() == 2
                 ? input
                 : Reshape(Movedim(input, {dim}, {-1}), {labels.numel(), input.size(dim)});
    ignored = Eq(labels, ignore_index);
    if (weight) sample_weights_ = Pick(Expand(weight, scores.shape()));
  }

  // Each row's entry for its label; 0 where that is ignored.
  Tensor Pick(const Tensor& rows) const {
    Selection selection = Selection::Along(1, Unsqueeze(MaskedFill(labels, ignored, 0), 1));
    selection.attrs.error = kIndexError;
    return MaskedFill(Squeeze(Take(rows, selection), Dims{1}), ignored, 0);
  }

  Tensor Weighted(const Tensor& losses) const {
    return sample_weights_ ? Mul(losses, sample_weights_) : losses;
  }

  // The mean is over the total weight of the samples that count.
  Tensor Reduce(const Tensor& losses, std::string_view name) const {
    const Reduction reduction = ParseReduction(name);
    if (reduction == Reduction::kNone) return Cast(Reshape(losses, target_shape_), scores.dtype());
    const DType wide = ComputeType(scores.dtype());
    Tensor total = Sum(losses, std::nullopt, false, wide);
    if (reduction == Reduction::kMean) {
      total = Div(total, Sum(sample_weights_ ? sample_weights_ : LogicalNot(ignored), std::nullopt,
                             false, wide));
    }
    return Cast(total, scores.dtype());
  }

  Tensor scores;
  Tensor labels;
  Tensor ignored;

 private:
  Dims target_shape_;
  Tensor sample_weights_;
};

Tensor CrossEntropyOfProbabilities(const Tensor& input, const Tensor& target, const Tensor& weight,
                                   std::string_view reduction, double smoothing) {
  const int64_t dim = ClassDim(input, weight);
  const int64_t classes = input.size(dim);
  Tensor mass = target;
  if (smoothing > 0)
    mass = Add(Mul(target, 1 - smoothing), smoothing / static_cast<double>(classes));
  if (weight) {
    Dims shape(input.rank(), 1);
    shape[dim] = classes;
    mass = Mul(mass, View(weight, shape));
  }
  return ReduceLosses(Neg(Sum(Mul(LogSoftmax(input, dim), mass), Dims{dim})), reduction);
}

}  // namespace

Tensor CrossEntropy(const Tensor& input, const Tensor& target, const Tensor& weight,
                    int64_t ignore_index, std::string_view reduction, double label_smoothing) {
  Require(label_smoothing >= 0 && label_smoothing <= 1,
          "label_smoothing must be between 0 and 1, but got ", label_smoothing);
  if (input.shape() == target.shape() && IsFloating(target.dtype())) {
    Require(ignore_index < 0, "ignore_index cannot be used with class probabilities");
    return CrossEntropyOfProbabilities(Precise(input), Precise(target), Precise(weight), reduction,
                                       label_smoothing);
  }
  const LabelledRows rows(Precise(input), target, Precise(weight), ignore_index);
  Tensor losses = rows.Weighted(
      Apply(kCrossEntropy, {rows.scores, rows.labels}, Attrs(CrossEntropyAttrs{ignore_index})));
  if (label_smoothing > 0) {
    const Tensor log_probs = LogSoftmax(rows.scores, 1, losses.dtype());
    const Tensor uniform = Mean(weight ? Mul(log_probs, weight) : log_probs, Dims{1});
    losses = Sub(Mul(losses, 1 - label_smoothing), MaskedFill(uniform, rows.ignored, 0),
                 label_smoothing);
  }
  return rows.Reduce(losses, reduction);
}

Tensor SparseSoftmaxCrossEntropy(const Tensor& logits, const Tensor& label) {
  Require(logits.rank() > 0 && IsInteger(label.dtype()) &&
              label.shape() == Dims(logits.shape().begin(), logits.shape().end() - 1),
          "expected logits [..., C] and integer labels [...], but got ", logits.shape(), " and ",
          label.dtype(), " of shape ", label.shape());
  const Tensor rows = Reshape(logits, {label.numel(), logits.size(-1)});
  return Reshape(CrossEntropy(rows, Flatten(Cast(label, DType::kInt64)), {}, INT64_MIN, "none"),
                 label.shape());
}

Tensor NllLoss(const Tensor& input, const Tensor& target, const Tensor& weight,
               int64_t ignore_index, std::string_view reduction) {
  const LabelledRows rows(Precise(input), target, Precise(weight), ignore_index);
  return rows.Reduce(rows.Weighted(Neg(rows.Pick(rows.scores))), reduction);
}

Tensor MseLoss(const Tensor& input, const Tensor& target, std::string_view reduction) {
  const Tensor errors = Sub(Precise(input), target);
  const Reduction how = ParseReduction(reduction);
  if (how == Reduction::kNone || !IsFloating(errors.dtype()) || errors.numel() == 0)
    return ReduceLosses(Square(errors), reduction);
  const Tensor total = SumOfSquares(errors);
  return Cast(how == Reduction::kMean ? Div(total, errors.numel()) : total, errors.dtype());
}

Tensor L1Loss(const Tensor& input, const Tensor& target, std::string_view reduction) {
  return ReduceLosses(Abs(Sub(Precise(input), target)), reduction);
}

Tensor BinaryCrossEntropyWithLogits(const Tensor& input, const Tensor& target, const Tensor& weight,
                                    std::string_view reduction, const Tensor& pos_weight) {
  Require<kValueError>(input.shape() == target.shape(), "the target's shape ", target.shape(),
                       " must equal the input's shape ", input.shape());
  const Tensor logits = Precise(input);
  Tensor log_likelihood = Logsigmoid(logits);
  if (pos_weight) log_likelihood = Mul(log_likelihood, Add(Mul(Sub(pos_weight, 1), target), 1));
  Tensor losses = Sub(Mul(Sub(1, Precise(target)), logits), log_likelihood);
  if (weight) losses = Mul(losses, weight);
  Require(losses.shape() == input.shape(), "the weights must broadcast to the input's shape ",
          input.shape(), ", but together they have shape ", losses.shape());
  return ReduceLosses(losses, reduction);
}

}  // namespace oneflow::ops
