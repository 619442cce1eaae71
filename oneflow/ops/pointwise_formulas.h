#pragma once

#include <span>

#include "oneflow/dispatch/pointwise.h"
#include "oneflow/ops/arguments.h"

namespace oneflow::ops {

// A functor's gradient for one operand, computed in ordinary ops so that it is differentiable.
using PointwiseFormula = Tensor (*)(const std::array<Tensor, pointwise::kNumSlots>& slots);

struct FunctorFormulas {
  pointwise::Spec spec;
  std::array<PointwiseFormula, pointwise::kMaxOperands> grads;
};

// One entry for each functor.
std::span<const FunctorFormulas> AllPointwiseFormulas();

}  // namespace oneflow::ops
