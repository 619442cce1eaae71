#pragma once

#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/ops/arguments.h"

namespace oneflow::ops {

// Elements of a tensor, chosen by index tensors. Every op that gathers or scatters is a Take or a
// Put of one. IndexAttrs explains the fields.
struct Selection {
  Dims shape;
  Dims walks;
  Dims indexed_dims;
  TensorList indices;  // int64.
  IndexAttrs attrs;

  // NumPy's rule: the indices broadcast together, and their shape replaces the indexed dimensions
  // if those are adjacent, and otherwise comes first.
  static Selection Advanced(const Dims& source_shape, const Dims& dims, TensorSpan indices);
  // The shape is the index's, which chooses along `dim` and walks every other dimension.
  static Selection Along(int64_t dim, const Tensor& index);
};

Tensor Take(const Tensor& source, const Selection& selection);
// `self`, with the selected elements replaced by the broadcast `values`, or increased by them if
// the selection accumulates. A bad index raises before anything is written.
Tensor Put(const Tensor& self, const Selection& selection, const Tensor& values,
           const Dest& dest = {});

}  // namespace oneflow::ops
