#pragma once

// Stands in for the one call of CUB that the back end makes.

#include <emulated_device.h>

#include <algorithm>
#include <numeric>

namespace cub {

// NOLINTBEGIN(readability-identifier-naming): CUB's names.
template <class T>
struct DoubleBuffer {
  DoubleBuffer(T* current, T* alternate) : d_buffers{current, alternate} {}
  T* Current() { return d_buffers[selector]; }
  T* Alternate() { return d_buffers[selector ^ 1]; }

  T* d_buffers[2];
  int selector = 0;
};
// NOLINTEND(readability-identifier-naming)

struct DeviceRadixSort {
  // As in CUB, which buffer ends up current depends on the number of passes, and the other is
  // spoilt.
  template <class Key, class Value>
  static cudaError_t SortPairs(void* workspace, size_t& bytes, DoubleBuffer<Key>& keys,
                               DoubleBuffer<Value>& values, int64_t count, int begin_bit,
                               int end_bit, cudaStream_t stream) {
    const size_t needed = count * sizeof(int64_t);
    if (!workspace) {
      bytes = needed;
      return cudaSuccess;
    }
    if (bytes < needed || begin_bit != 0 || end_bit < 1 || end_bit > int{8 * sizeof(Key)})
      return cudaErrorInvalidValue;
    Job<Key, Value> job{keys,  values,  static_cast<int64_t*>(workspace),
                        count, end_bit, (end_bit + 7) / 8 % 2 == 1};
    keys.selector ^= job.flips ? 1 : 0;
    values.selector ^= job.flips ? 1 : 0;
    const oneflow::emulator::Entry entry(Sort<Key, Value>);
    void* arguments[] = {&job};
    return cudaLaunchKernel(&entry, dim3(1), dim3(1), arguments, 0, stream);
  }

 private:
  template <class Key, class Value>
  struct Job {
    DoubleBuffer<Key> keys;
    DoubleBuffer<Value> values;
    int64_t* order;
    int64_t count;
    int bits;
    bool flips;
  };

  template <class Key, class Value>
  static void Sort(Job<Key, Value> job) {
    const auto digits = [&](int64_t i) {
      return job.keys.Current()[i] << (8 * sizeof(Key) - job.bits);
    };
    std::iota(job.order, job.order + job.count, 0);
    std::sort(job.order, job.order + job.count, [&](int64_t a, int64_t b) {
      return std::pair(digits(a), a) < std::pair(digits(b), b);
    });
    const auto arrange = [&](auto& both) {
      for (int64_t i = 0; i < job.count; ++i) both.Alternate()[i] = both.Current()[job.order[i]];
      if (!job.flips) std::copy_n(both.Alternate(), job.count, both.Current());
      std::fill_n(job.flips ? both.Current() : both.Alternate(), job.count, -1);
    };
    arrange(job.keys);
    arrange(job.values);
  }
};

}  // namespace cub
