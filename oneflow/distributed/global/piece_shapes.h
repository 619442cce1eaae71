#pragma once

#include "oneflow/tensor/sbp.h"
#include "oneflow/tensor/tensor.h"

namespace oneflow::global {

// What the ranks' pieces add up to.
struct Whole {
  Dims shape;
  DType dtype;
  bool requires_grad;
};

// Every rank of the job calls this, and all raise alike if the pieces do not fit together.
Whole AgreeOnWhole(const Tensor& piece, const Placement& placement, const NdSbp& sbp);
// If every rank's piece is like this one.
Whole AssumeWhole(const Tensor& piece, const Placement& placement, const NdSbp& sbp);

// Raises on every rank unless all have a global tensor like this one, and want this layout for it.
void RequireSameRequest(const Tensor& tensor, const Placement& placement, const NdSbp& sbp);

}  // namespace oneflow::global
