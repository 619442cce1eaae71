#pragma once

#include "oneflow/device/allocator.h"

namespace oneflow::cuda {

// Caches blocks by size, as pinning is slow. A freed block waits for the streams that have used it.
Allocator& PinnedMemory();

// Whether the address lies in a live block of it. If so, the block is not reused until the work
// that `stream` has by then is done.
bool NotePinnedUse(const void* address, Stream& stream);

}  // namespace oneflow::cuda
