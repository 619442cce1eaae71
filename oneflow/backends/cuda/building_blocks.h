#pragma once

#include "oneflow/dispatch/staging.h"

// Kernels that other kernels queue as a step of their own work. All are deterministic.
namespace oneflow::cuda {

// `out` has an element for each group of `in`, in row-major order. Both take any strides.
void SumInto(Stream& stream, const TensorArg& out, const TensorArg& in, DimMask dims);
void MeanInto(Stream& stream, const TensorArg& out, const TensorArg& in, DimMask dims);

void CumsumInto(Stream& stream, const TensorArg& out, const TensorArg& in, int64_t dim,
                bool reverse);

// Keys with a number each, in device memory.
class SortedPairs {
 public:
  SortedPairs(Stream& stream, int64_t count);

  // Uninitialised at first. Sort moves them.
  uint64_t* keys() const { return keys_[current_].as<uint64_t>(); }
  int64_t* values() const { return values_[current_].as<int64_t>(); }
  // Stable, and by the lowest `bits` of each key.
  void Sort(int bits);

 private:
  Stream& stream_;
  int64_t count_;
  std::array<Staged, 2> keys_;
  std::array<Staged, 2> values_;
  int current_ = 0;
};

}  // namespace oneflow::cuda
