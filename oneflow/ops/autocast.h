#pragma once

#include "oneflow/dispatch/op_expr.h"

namespace oneflow::ops {

// The tensor as an op with this policy would get it. A primitive declares its policy instead; this
// is for composites, whose parts would each decide for themselves.
Tensor Autocast(const Tensor& tensor, AutocastPolicy policy);
inline Tensor Precise(const Tensor& tensor) { return Autocast(tensor, AutocastPolicy::kFloat32); }

}  // namespace oneflow::ops
