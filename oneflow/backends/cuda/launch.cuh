#pragma once

#include <algorithm>
#include <tuple>

#include "oneflow/backends/cuda/axes.h"
#include "oneflow/backends/cuda/fault.cuh"
#include "oneflow/backends/cuda/kernel_registration.h"
#include "oneflow/backends/cuda/stream.h"
#include "oneflow/backends/cuda/walk.cuh"

namespace oneflow::cuda {

inline constexpr int kBlockThreads = 256;

struct Grid {
  // For a grid-stride loop over `items`, one to a thread.
  static Grid For(const Stream& stream, int64_t items, int threads = kBlockThreads) {
    return OfBlocks(stream, CeilDiv(items, threads), threads);
  }
  // For a loop over `items`, one to a block.
  static Grid OfBlocks(const Stream& stream, int64_t items, int threads, size_t shared_bytes = 0) {
    return {dim3(static_cast<unsigned>(std::min(items, CudaStream::Of(stream).most_blocks()))),
            dim3(threads), shared_bytes};
  }

  dim3 blocks;
  dim3 threads;
  size_t shared_bytes = 0;  // At most 48 KiB.
};

// Every launch of a kernel that was compiled ahead of time. An empty grid launches nothing.
template <class... Parameters>
void Launch(Stream& stream, const Grid& grid, void (*kernel)(Parameters...),
            const std::type_identity_t<Parameters>&... arguments) {
  if (grid.blocks.x == 0 || grid.blocks.y == 0 || grid.blocks.z == 0) return;
  void* addresses[] = {const_cast<void*>(static_cast<const void*>(&arguments))...};
#if defined(__CUDACC__)
  const auto* const entry = reinterpret_cast<const void*>(kernel);
#else
  const emulator::Entry emulated(kernel);
  const void* const entry = &emulated;
#endif
  CudaStream::Of(stream).LaunchKernel(entry, grid.blocks, grid.threads, addresses,
                                      grid.shared_bytes);
}

// See Note [Device faults].
inline FaultSink FaultsOf(Stream& stream) {
  const auto [fault, claimed] = CudaStream::Of(stream).fault_record();
  return {static_cast<Fault*>(fault), claimed};
}

// Calls `visit` with walks that together cover the axes. Operands beyond those of `axes` are null.
template <int kOperands>
void ForEachWalk(const Axes& axes, const auto& visit) {
  axes.ForEachPart(kMaxWalkRank, [&](const Axes& part) {
    Walk<kOperands> walk{};
    walk.rank = static_cast<int>(part.axes.size());
    walk.count = part.count;
    for (size_t k = 0; k < part.bases.size(); ++k)
      walk.bases[k] = reinterpret_cast<char*>(part.bases[k]);
    for (int axis = 0; axis < walk.rank; ++axis) {
      walk.sizes[axis] = Divisor(static_cast<uint32_t>(part.axes[axis].size));
      std::ranges::copy(part.axes[axis].strides, walk.strides[axis]);
    }
    visit(walk);
  });
}

// Whether LoadQuad and StoreQuad can move an array that starts at `data`.
inline bool MovesInQuads(const void* data, DType dtype) {
  const bool has_quads = dtype == DType::kFloat32 || IsHalf(dtype) || dtype == DType::kBool;
  return has_quads && reinterpret_cast<uintptr_t>(data) % (4 * SizeOf(dtype)) == 0;
}

}  // namespace oneflow::cuda
