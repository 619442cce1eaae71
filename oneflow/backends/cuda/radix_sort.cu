#include <cub/device/device_radix_sort.cuh>

#include "oneflow/backends/cuda/building_blocks.h"
#include "oneflow/backends/cuda/stream.h"

// The only use of CUB, and one instantiation of it, since each takes seconds to compile.
namespace oneflow::cuda {

SortedPairs::SortedPairs(Stream& stream, int64_t count) : stream_(stream), count_(count) {
  for (int i = 0; i < 2; ++i) {
    keys_[i] = Staged::Scratch(stream, {count}, DType::kInt64);
    values_[i] = Staged::Scratch(stream, {count}, DType::kInt64);
  }
}

void SortedPairs::Sort(int bits) {
  cub::DoubleBuffer<uint64_t> both_keys(keys(), keys_[1 - current_].as<uint64_t>());
  cub::DoubleBuffer<int64_t> both_values(values(), values_[1 - current_].as<int64_t>());
  size_t bytes = 0;
  const auto sort = [&](void* workspace) {
    Check(cub::DeviceRadixSort::SortPairs(workspace, bytes, both_keys, both_values, count_, 0, bits,
                                          CudaStream::Of(stream_).handle()),
          "sort");
  };
  sort(nullptr);
  // A null workspace would only ask for its size again.
  sort(Staged::Scratch(stream_, {static_cast<int64_t>(bytes) + 1}, DType::kUInt8).as<void>());
  current_ ^= both_keys.selector;
}

}  // namespace oneflow::cuda
