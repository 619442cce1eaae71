#include <cmath>

#include "oneflow/dispatch/interpreter.h"
#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/ops/along.api.h"
#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/attention.api.h"
#include "oneflow/ops/autocast.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/matmul.api.h"
#include "oneflow/ops/random.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

enum Input : uint8_t { kQuery, kKey, kValue, kMask };

// Rows of `width`, nested as those of `like` are. Heads that were split off a sequence's features
// can then be merged back without a copy.
void OutputRowsLike(InferContext& context, const Tensor& like, int64_t width) {
  Dims shape = like.shape();
  shape.back() = width;
  Dims order;
  for (int64_t dim = like.rank() - 1; dim >= 0; --dim) order.push_back(dim);
  if (like.rank() == 4 && like.strides()[1] != 0 && like.strides()[1] < like.strides()[2]) {
    std::swap(order[1], order[2]);
  }
  context.Output(shape, StridesInOrder(shape, order), like.dtype());
}

Tensor Widened(const Tensor& tensor) { return Cast(tensor, ComputeType(tensor.dtype())); }
// The attention weights, in ordinary ops.
Tensor Weights(const Tensor& query, const Tensor& key, const Tensor& mask,
               const AttentionAttrs& attrs) {
  Tensor scores = Mul(Matmul(query, Transposed(key)), attrs.scale);
  if (attrs.causal) {
    const Tensor all = Ones({scores.size(-2), scores.size(-1)}, {DType::kBool, scores.device()});
    scores = MaskedFill(scores, Triu(all, 1), -HUGE_VAL);
  }
  if (!mask) return Softmax(scores, -1);
  scores = Add(scores, Cast(mask, scores.dtype()));
  const Tensor shut_out = All(Eq(scores, -HUGE_VAL), Dims{-1}, /*keepdim=*/true);
  return MaskedFill(Softmax(MaskedFill(scores, shut_out, 0), -1), shut_out, 0);
}

TensorList AttentionFormula(const GradContext& context) {
  const auto attrs = context.attrs().As<AttentionAttrs>();
  const Tensor query = Widened(context.input(kQuery));
  const Tensor key = Widened(context.input(kKey));
  const Tensor g = Widened(context.grad());
  const Tensor weights = Weights(query, key, context.input(kMask), attrs);
  const Tensor weighted = Mul(weights, Matmul(g, Transposed(Widened(context.input(kValue)))));
  const Tensor score_grad = Sub(weighted, Mul(weights, Sum(weighted, Dims{-1}, /*keepdim=*/true)));
  return {Mul(Matmul(score_grad, key), attrs.scale),
          Mul(Matmul(Transposed(score_grad), query), attrs.scale), Matmul(Transposed(weights), g),
          score_grad};
}

const OpExpr kAttentionBackward{
    .name = "attention_backward",
    .infer =
        [](InferContext& context) {
          for (const Tensor& input : context.inputs.first(kMask))
            OutputRowsLike(context, input, input.size(-1));
        },
};

void AttentionGrad(GradContext& context) {
  context.SetAll(GradEnabled() || context.needs(kMask)
                     ? AttentionFormula(context)
                     : ApplyAll({kAttentionBackward,
                                 {context.input(kQuery), context.input(kKey), context.input(kValue),
                                  context.input(kMask), context.grad()},
                                 context.attrs()}));
}

// The weights are computed again in the backward pass, so memory stays linear in the length.
constexpr SaveMask kSaved = SaveInputsFrom(0);

const OpExpr kAttention{
    .name = "attention",
    .infer =
        [](InferContext& context) {
          OutputRowsLike(context, context.inputs[kQuery], context.inputs[kValue].size(-1));
        },
    .grad = AttentionGrad,
    .saves = {kSaved, kSaved, kSaved, kSaved},
};

// Repeats each head so that there are `heads`.
Tensor ShareHeads(const Tensor& tensor, int64_t heads) {
  const int64_t own = tensor.size(-3);
  if (own == heads) return tensor;
  Require(own > 0 && heads % own == 0, "the ", heads, " query heads cannot be shared out among ",
          own, " key or value heads");
  Dims shape = tensor.shape();
  shape.insert_at(shape.size() - 2, heads / own);
  return Flatten(Expand(Unsqueeze(tensor, -3), shape), -4, -3);
}

Tensor AdditiveMask(const Tensor& mask, DType dtype, const Dims& scores) {
  Require(IsBroadcastableTo(mask.shape(), scores), "a mask of shape ", mask.shape(),
          " cannot be broadcast to the scores' shape ", scores);
  if (mask.dtype() == DType::kBool)
    return Where(mask, Zeros({}, {ComputeType(dtype), mask.device()}), -HUGE_VAL);
  Require(mask.dtype() == dtype || mask.dtype() == DType::kFloat32,
          "the mask must be bool, float32 or ", dtype, ", but got ", mask.dtype());
  return mask;
}

}  // namespace

Tensor ScaledDotProductAttention(const Tensor& query, const Tensor& key, const Tensor& value,
                                 const Tensor& attn_mask, double dropout_p, bool is_causal,
                                 std::optional<double> scale, bool enable_gqa) {
  TensorList inputs{query, key, value, attn_mask};
  for (Tensor& input : inputs) input = Autocast(input, AutocastPolicy::kLower);
  const NoAutocastScope no_autocast;
  const DType dtype = inputs[kQuery].dtype();
  const std::span<Tensor> stacks(inputs.data(), kMask);
  Dims batch;
  for (Tensor& stack : stacks) {
    Require(
        stack.rank() >= 2 && stack.dtype() == dtype && IsFloating(dtype),
        "query, key and value need one floating-point dtype and at least 2 dimensions, but got ",
        dtype, " and ", stack.dtype(), " of shape ", stack.shape());
    if (enable_gqa) stack = ShareHeads(stack, query.size(-3));
    batch = BroadcastShapes(batch, {stack.shape().begin(), stack.shape().end() - 2});
  }
  Require(query.size(-1) == key.size(-1) && key.size(-2) == value.size(-2), "a query of shape ",
          query.shape(), ", a key of shape ", key.shape(), " and a value of shape ", value.shape(),
          " do not fit together");
  for (Tensor& stack : stacks) {
    const Dims shape = Joined(batch, {stack.size(-2), stack.size(-1)});
    if (shape != stack.shape()) stack = Expand(stack, shape);
  }
  if (attn_mask) {
    inputs[kMask] =
        AdditiveMask(inputs[kMask], dtype, Joined(batch, {query.size(-2), key.size(-2)}));
  }

  const auto features = static_cast<double>(std::max<int64_t>(query.size(-1), 1));
  const AttentionAttrs attrs{scale.value_or(1 / std::sqrt(features)), is_causal};
  const bool any_empty =
      std::ranges::any_of(stacks, [](const Tensor& t) { return t.numel() == 0; });
  if (dropout_p == 0 && !any_empty) return Apply(kAttention, inputs, Attrs(attrs));
  const Tensor weights =
      Weights(Widened(inputs[kQuery]), Widened(inputs[kKey]), inputs[kMask], attrs);
  return Cast(Matmul(Dropout(weights, dropout_p, /*train=*/true), Widened(inputs[kValue])), dtype);
}

}  // namespace oneflow::ops
