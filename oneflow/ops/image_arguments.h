#pragma once

#include "oneflow/base/function_ref.h"
#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/ops/view.h"

// What convolution and pooling share in reading their arguments.
namespace oneflow::ops {

// One number or two, each at least `least`. The upper bound keeps their products from overflowing.
inline Pair ToPair(const Dims& values, const char* name, int64_t least) {
  Require(values.size() == 1 || values.size() == 2, name, " must be one number or two, but got ",
          values);
  for (const int64_t value : values) {
    Require(value >= least && value <= INT32_MAX, name, " must be between ", least, " and ",
            INT32_MAX, ", but got ", values);
  }
  return {values[0], values.back()};
}

// [N, C, H, W], from that or from one image.
inline Tensor AsBatch(const Tensor& input) {
  Require(input.rank() == 3 || input.rank() == 4,
          "expected an input of shape [N, C, H, W] or [C, H, W], but got ", input.shape());
  return input.rank() == 4 ? input : Unsqueeze(input, 0);
}

// Undoes AsBatch on the result for `input`.
inline Tensor BatchedLike(const Tensor& input, const Tensor& result) {
  return input.rank() == 4 ? result : Squeeze(result, Dims{0});
}

inline void RequireWeightRank(const Tensor& weight, int64_t rank) {
  Require(weight.rank() == rank, "expected a weight of ", rank, " dimensions, but got the shape ",
          weight.shape());
}

inline void RequireBias(const Tensor& bias, int64_t channels) {
  if (!bias) return;
  Require(bias.shape() == Dims{channels}, "expected a bias of shape [", channels, "], but got ",
          bias.shape());
}

}  // namespace oneflow::ops
