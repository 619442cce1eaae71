#pragma once

#include <cuda_runtime_api.h>

#include <functional>

namespace oneflow::emulator {

inline constexpr unsigned kMaxBlockThreads = 1024;
inline constexpr size_t kMaxSharedBytes = 48 << 10;

// Calls `thread` for each thread of each block, and throws if they misbehave. One call at a time.
void RunGrid(dim3 blocks, dim3 threads, size_t shared_bytes, const std::function<void()>& thread);

}  // namespace oneflow::emulator
