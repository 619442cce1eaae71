#pragma once

#include "oneflow/dispatch/special_attrs.h"
#include "oneflow/ops/special.api.h"

namespace oneflow::ops {

// The operands are floating point and broadcast together. The result has the dtype of the first.
Tensor ApplySpecial(special::Function function, TensorSpan operands);

}  // namespace oneflow::ops
