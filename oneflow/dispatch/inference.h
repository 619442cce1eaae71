#pragma once

#include "oneflow/dispatch/interpreter.h"

namespace oneflow {

struct InferredCall {
  Device device;  // Of the kernel.
  // The destination, and the inputs that the kernel updates.
  SmallVector<const Tensor*, 4> written;
  // Whether a kernel has anything to do.
  bool has_work = false;
};

// All that running a kernel and tracing it have in common: checks the call, makes its outputs with
// `allocate`, and counts its writes.
InferredCall InferCall(const OpCall& call, TensorList& outputs, Tensor (*allocate)(TensorMeta));

}  // namespace oneflow
