#pragma once

#include "oneflow/ops/copy.api.h"

namespace oneflow::ops {

// Raises if there is no data to copy to a device that has some.
void RequireReadable(const Tensor& source, Device target);

// `input.to(...)`: the input itself if it needs no change and `copy` is false. A global tensor
// stays on its ranks unless the device names others.
Tensor To(const Tensor& input, const TensorOptions& options,
          std::optional<MemoryFormat> memory_format = std::nullopt, bool copy = false);
// Unlike To, it refuses to drop an imaginary part.
inline Tensor Cast(const Tensor& input, DType dtype) {
  if (input.dtype() == dtype) return input;
  Require<kNotImplementedError>(
      !IsComplex(input.dtype()) || IsComplex(dtype) || dtype == DType::kBool, "not defined for ",
      input.dtype(), " tensors");
  return To(input, {dtype});
}
// The same, and a copy between the host and a device may return before it is done. One to the host
// lands in pinned memory.
Tensor ToWithoutWaiting(const Tensor& input, const TensorOptions& options,
                        std::optional<MemoryFormat> memory_format, bool copy);
// The input itself if it is in pinned memory, and otherwise a copy that is.
Tensor Pinned(const Tensor& input);
// The whole value on a local device. For a global tensor, every rank of the job must ask.
Tensor Gathered(const Tensor& input, Device device = {});
// A differentiable copy with exactly these strides.
Tensor CopyWithStrides(const Tensor& input, const Dims& strides);
inline Tensor WithStrides(const Tensor& input, const Dims& strides) {
  return input.strides() == strides ? input : CopyWithStrides(input, strides);
}

// The strides of a new tensor that takes after `input`. By default they keep its dimension order.
Dims StridesLike(const Tensor& input, std::optional<MemoryFormat> memory_format = std::nullopt);

// The value of a tensor with one element.
Scalar Item(const Tensor& input);

}  // namespace oneflow::ops
