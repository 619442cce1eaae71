#pragma once

#include "oneflow/ops/view.api.h"

namespace oneflow::ops {

// A differentiable view of the whole tensor.
Tensor Alias(const Tensor& input);
// Positions start, start + step... below `stop` of `dim`, with bounds read as in a Python slice.
Tensor Slice(const Tensor& input, int64_t dim, int64_t start, int64_t stop, int64_t step = 1);

}  // namespace oneflow::ops
