#pragma once

#include "oneflow/dispatch/pointwise.h"
#include "oneflow/ops/complex.api.h"

// Note [Complex tensors]: only views take a complex tensor. Every other op turns a complex call
// into real ones on its pairs, the real view with a last dimension of 2, and inference refuses a
// call that was left complex. So kernels, passes and gradient formulas know only real numbers. The
// gradient of the pairs, viewed as complex, is dL/dRe + i dL/dIm, which is PyTorch's convention.
namespace oneflow::ops {

// The pairs of a complex tensor, or new ones for a real tensor.
Tensor PairsOf(const Tensor& input);
// The complex tensor on pairs that nothing else holds. Without a history, it is no view.
Tensor FromPairs(const Tensor& pairs);
Dims PairShape(Dims shape);
Dims PairStrides(Dims strides);

// The value of a tensor with one element, of any dtype.
Operand NumberOf(const Tensor& input);

// CallPointwise, for when an operand is complex.
Tensor ComplexPointwise(const pointwise::Spec& spec, std::span<const Operand> operands,
                        const Dest& dest);

}  // namespace oneflow::ops
