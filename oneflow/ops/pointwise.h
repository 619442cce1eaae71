#pragma once

#include <initializer_list>
#include <span>
#include <string_view>

#include "oneflow/ops/arguments.h"

namespace oneflow::ops {

// The op expressions made from one functor of dispatch/pointwise_functors.h.
struct PointwiseOp;
const PointwiseOp& FindPointwise(std::string_view name);

// Promotes, broadcasts and applies.
Tensor CallPointwise(const PointwiseOp& op, std::initializer_list<Operand> operands,
                     const Dest& dest = {});

// The dtype in which operands combine: tensors outrank 0-dim tensors, which outrank numbers,
// unless the lower rank is of a higher category.
DType CommonDType(std::span<const Operand> operands);

}  // namespace oneflow::ops
