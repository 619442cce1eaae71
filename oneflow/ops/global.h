#pragma once

#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/dispatch/op_expr.h"
#include "oneflow/tensor/sbp.h"

// Changing how a global tensor is spread. See Note [Global tensors].
namespace oneflow::ops {

// "to_global" (input, like?) has no kernel: the global interpreter boxes. With `like`, the result
// is spread as that is. Lists: the result's sbp otherwise; the gradient's, or an empty one.
struct ToGlobalAttrs {
  Word<Device> source;
  Word<Device> device;
  Word<bool> keeps_partial;
};
extern const OpExpr kToGlobal;

// The same value with another placement or sbp: `input` itself if it has them and `copy` is false.
Tensor ToGlobal(const Tensor& input, Device device, const NdSbp& sbp, const NdSbp& grad_sbp = {},
                bool copy = false);
// `input`, spread as `like` is but never partial. Unless both are on one placement, `input` itself.
Tensor SpreadLike(const Tensor& input, const Tensor& like);
// A leaf's gradient, spread as the leaf is.
Tensor SpreadForLeaf(const Tensor& grad, const Tensor& leaf);

}  // namespace oneflow::ops
