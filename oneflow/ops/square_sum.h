#pragma once

#include "oneflow/tensor/tensor.h"

namespace oneflow::ops {

// Sum(Square(input)) in one pass, for floating-point tensors. Halves give float32.
Tensor SumOfSquares(const Tensor& input, const std::optional<Dims>& dim = std::nullopt,
                    bool keepdim = false);

}  // namespace oneflow::ops
