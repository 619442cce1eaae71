#pragma once

#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/view.h"

// Sliding windows along one dimension that is padded already.
namespace oneflow::ops {

struct Window {
  int64_t taps;
  int64_t stride;
  int64_t dilation;

  int64_t Reach() const { return CheckedAdd(CheckedMul(dilation, taps - 1), 1); }

  int64_t CountIn(int64_t size) const {
    Require(taps > 0 && size >= Reach(), "the kernel spans ", Reach(), ", but the input only ",
            size, " with its padding");
    return (size - Reach()) / stride + 1;
  }

  // A view in which `dim` counts the windows, and a new last dimension their taps.
  Tensor Over(const Tensor& input, int64_t dim) const {
    CountIn(input.size(dim));
    return Slice(Unfold(input, dim, Reach(), stride), -1, 0, Reach(), dilation);
  }

  // [taps, count]: the position of each tap in each of `count` windows.
  Tensor Positions(int64_t count, Device device) const {
    const TensorOptions options{DType::kInt64, device};
    return Add(Unsqueeze(Mul(ArangeTo(taps, options), dilation), 1), ArangeTo(count, options),
               stride);
  }
};

}  // namespace oneflow::ops
