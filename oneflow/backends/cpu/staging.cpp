#include "oneflow/backends/cpu/staging.h"

namespace oneflow::cpu {

Planes Planes::Of(const TensorArg& arg) {
  if (arg.block > 0) return {arg.block, true};
  const bool channels_last =
      SameLayout(arg.shape, arg.strides, Layout::DimLast(arg.shape, 1).strides);
  return {channels_last ? arg.shape[1] : 1, false};
}

Layout Planes::LayoutFor(const Dims& shape) const {
  if (packed) return {ContiguousStrides(shape), static_cast<int>(lanes)};
  return lanes == 1 ? Layout::RowMajor(shape) : Layout::DimLast(shape, 1);
}

}  // namespace oneflow::cpu
