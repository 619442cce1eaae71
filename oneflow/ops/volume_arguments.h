#pragma once

#include "oneflow/ops/copy.h"
#include "oneflow/ops/image_arguments.h"
#include "oneflow/ops/result_layout.h"

// What 3-d convolution and pooling share. Both are made of their 2-d forms.
namespace oneflow::ops {

// A setting for each of depth, height and width.
struct Triple {
  int64_t depth;
  Dims plane;
};

inline Triple ToTriple(const Dims& values, const char* name, int64_t least) {
  Require(values.size() == 1 || values.size() == 3, name, " must be one number or three, but got ",
          values);
  return {ToPair({values[0]}, name, least)[0],
          values.size() == 1 ? Dims{values[0], values[0]} : Dims{values[1], values[2]}};
}

// [N, C, D, H, W], from that or from one volume.
inline Tensor AsVolumes(const Tensor& input) {
  Require(input.rank() == 4 || input.rank() == 5,
          "expected an input of shape [N, C, D, H, W] or [C, D, H, W], but got ", input.shape());
  return input.rank() == 5 ? input : Unsqueeze(input, 0);
}

// Undoes AsVolumes on the result for `input`, and gives it the input's memory format.
inline Tensor VolumesLike(const Tensor& input, const Tensor& result) {
  if (input.rank() == 5) return Contiguous(result, FormatOf(input));
  return Contiguous(Squeeze(result, Dims{0}));
}

}  // namespace oneflow::ops
