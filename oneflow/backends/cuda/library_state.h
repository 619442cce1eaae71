#pragma once

#include "oneflow/backends/cuda/device_context.h"

namespace oneflow::cuda {

// Calls `use` on the T, a library's handle and its like, that serves `stream`. A capture borrows
// that of the compute stream, which earlier runs have warmed, so `use` must set the handle's
// stream.
template <class T>
auto WithLibrary(CudaStream& stream, const auto& use) {
  CudaStream& owner =
      stream.is_capturing() ? stream.context().StreamFor(StreamRole::kCompute) : stream;
  return owner.With<T>(use);
}

}  // namespace oneflow::cuda
