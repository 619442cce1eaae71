#pragma once

#include "oneflow/backends/cpu/conv_loops.h"
#include "oneflow/backends/cpu/staging.h"

namespace oneflow::cpu {

// The layout in which the convolution loops take `arg`, whose channels fill whole blocks: its own
// if that is channels-last, and otherwise the packed one.
inline Layout BlockedLayout(const TensorArg& arg) {
  const Planes planes = Planes::Of(arg);
  if (planes.lanes > 1) return planes.LayoutFor(arg.shape);
  return {ContiguousStrides(arg.shape), ChannelBlock()};
}

// For float32 in that layout.
inline BlockedImages ImagesOf(const TensorArg& arg) {
  const Dims& shape = arg.shape;
  const int64_t pixels = shape[2] * shape[3];
  const int64_t block = ChannelBlock();
  return {arg.as<float>(),
          shape[2],
          shape[3],
          shape[1] * pixels,
          arg.block > 0 ? block * pixels : block,
          arg.block > 0 ? block : shape[1]};
}

}  // namespace oneflow::cpu
