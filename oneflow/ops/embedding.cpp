#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/pointwise.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/selection.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

Selection RowsOf(const Tensor& table, const Tensor& indices) {
  Selection selection = Selection::Advanced(table.shape(), {0}, {indices});
  selection.attrs.allow_negative = false;
  return selection;
}

void LimitRowNorms(const Tensor& weight, const Tensor& indices, double max_norm, double norm_type) {
  const GradModeScope no_grad(false);
  const Selection selection = RowsOf(weight, indices);
  const Tensor rows = Take(weight, selection);
  const Tensor norms = Norm(rows, norm_type, Dims{-1}, /*keepdim=*/true);
  const Tensor scales = Where(Gt(norms, max_norm), Div(max_norm, Add(norms, 1e-7)), 1.0);
  Put(weight, selection, Mul(rows, scales), Dest::InPlace(weight));
}

// For each index, how often it occurs.
Tensor Frequencies(const Tensor& indices, const Tensor& weight) {
  const TensorOptions options{ComputeType(weight.dtype()), weight.device()};
  const Tensor counts = IndexAdd(Zeros({weight.size(0)}, options), 0, Flatten(indices),
                                 Ones({indices.numel()}, options));
  return Take(counts, RowsOf(counts, indices));
}

}  // namespace

Tensor Embedding(const Tensor& input, const Tensor& weight, std::optional<int64_t> padding_idx,
                 std::optional<double> max_norm, double norm_type, bool scale_grad_by_freq,
                 bool sparse) {
  static const PointwiseOp& scale_gradient = FindPointwise("scale_gradient");
  Require<kNotImplementedError>(!sparse, "there are no sparse gradients. Pass sparse=False");
  Require(weight.rank() == 2, "the weight must be a matrix, but has shape ", weight.shape());
  Require(input.dtype() == DType::kInt64 || input.dtype() == DType::kInt32,
          "the indices must be int64 or int32, but got ", input.dtype());
  const int64_t count = weight.size(0);
  if (padding_idx) {
    Require<kIndexError>(*padding_idx >= -count && *padding_idx < count, "padding_idx ",
                         *padding_idx, " is out of bounds for ", count, " embeddings");
  }
  if (max_norm) LimitRowNorms(weight, input, *max_norm, norm_type);
  Tensor rows = Take(weight, RowsOf(weight, input));
  if (!rows.requires_grad() || (!padding_idx && !scale_grad_by_freq)) return rows;

  Tensor shares = scale_grad_by_freq ? Reciprocal(Frequencies(input, weight)) : OnesLike(input);
  if (padding_idx) shares = MaskedFill(shares, Eq(input, (*padding_idx + count) % count), 0);
  return CallPointwise(scale_gradient, {rows, Unsqueeze(shares, -1)});
}

}  // namespace oneflow::ops
