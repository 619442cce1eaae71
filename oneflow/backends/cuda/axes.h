#pragma once

#include "oneflow/base/function_ref.h"
#include "oneflow/dispatch/kernel.h"

namespace oneflow::cuda {

// Several tensors broadcast to one shape, with as few dimensions as their strides allow.
struct Axes {
  struct Axis {
    int64_t size;
    SmallVector<int64_t, 8> strides;  // In bytes, for each operand.
  };
  enum class Order : uint8_t {
    kFirstOperand,  // Through its memory, so that neighbouring threads touch neighbouring elements.
    kLogical,       // Row-major.
  };

  // An absent operand has the stride 0 throughout.
  Axes(const Dims& shape, std::span<const TensorArg* const> operands,
       Order order = Order::kFirstOperand);

  // Whether the operand is a plain array, or else one element, over all the axes.
  bool IsFlat(size_t operand, DType dtype) const;
  bool IsUniform(size_t operand) const;
  // Cuts it into parts of at most `max_rank` axes and fewer than 2^31 elements, in order.
  void ForEachPart(size_t max_rank, FunctionRef<void(const Axes&)> visit) const;

  SmallVector<std::byte*, 8> bases;
  SmallVector<Axis, 6> axes;  // Innermost first. None has the size 1.
  int64_t count;
};

}  // namespace oneflow::cuda
