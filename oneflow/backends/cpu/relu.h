#pragma once

#include "oneflow/backends/cpu/staging.h"
#include "oneflow/dispatch/pointwise_functors.h"

// For kernels that graphs fuse with a ReLU.
namespace oneflow::cpu {

// ReLU, or with `kVariant` 1 its gradient, where `x` is its output.
template <class T, int kVariant>
void RunRelu(T* out, const T* x, const T* grad, int64_t count) {
  constexpr size_t kFunctor = pointwise::AllFunctors::IndexOf("relu");
  PointwiseSlots slots{};
  slots.data.fill(reinterpret_cast<const std::byte*>(x));
  slots.data[pointwise::kGradSlot] = reinterpret_cast<const std::byte*>(grad);
  ActivePointwiseLoops().functors[kFunctor][kVariant][ComputeIndex(kDTypeOf<T>)](
      reinterpret_cast<std::byte*>(out), slots, count);
}

}  // namespace oneflow::cpu
