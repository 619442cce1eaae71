#pragma once

#include "oneflow/device/communicator.h"

namespace oneflow::distributed {

// Combines parts of one size, first to last, into `to`, which may be one of them. Halves are
// combined in float32. It uses no other thread, since it runs beside the backward pass.
void Combine(std::span<const Communicator::Bytes> parts, std::byte* to, DType dtype, ReduceOp op);

}  // namespace oneflow::distributed
