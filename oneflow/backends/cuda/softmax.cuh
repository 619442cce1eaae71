#pragma once

#include <limits>

#include "oneflow/backends/cuda/arrays.cuh"
#include "oneflow/backends/cuda/teams.cuh"

namespace oneflow::cuda {

// The softmax of x is exp(x - shift) / total.
template <class T>
struct Normalizer {
  T shift;
  T total;
};

// Reads the row once: a thread rescales its sum whenever it meets a larger value. Every thread of
// the block must call it.
template <class T, int kWidth>
__device__ Normalizer<T> NormalizerOf(const Array& in, const Rows::Row& row, const Teams& teams) {
  // Finite, so that a value of -inf adds 0. A NaN reaches the result through the sum.
  T largest = std::numeric_limits<T>::lowest();
  T sum = 0;
  for (int64_t i = teams.member(); i < row.length; i += teams.members()) {
    const Pack<T, kWidth> item = in.Get<T, kWidth>(row[i]);
    const T before = largest;
#pragma unroll
    for (const T value : item.at) largest = value > largest ? value : largest;
    if (largest > before) sum *= exp(before - largest);
#pragma unroll
    for (const T value : item.at) sum += exp(value - largest);
  }
  const T shift = teams.Join(largest, [](T a, T b) { return a > b ? a : b; });
  return {shift, teams.Sum(sum * exp(largest - shift))};
}

}  // namespace oneflow::cuda
