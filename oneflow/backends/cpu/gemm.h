#pragma once

#include <cstdint>

#include "oneflow/backends/cpu/matrix.h"

namespace oneflow::cpu {

// Writes scale * a * b to `out`, whose rows are contiguous, or adds it. T is float, double or
// int64_t. It uses all threads, except inside a ParallelFor.
template <class T>
void Gemm(const Matrix<T>& out, const Matrix<T>& a, const Matrix<T>& b, bool accumulate,
          T scale = 1);

// Adds to `total` the `count` arrays in which other threads gathered their share of a product.
void AddPartialSums(float* total, const float* others, int64_t count, int64_t size);

}  // namespace oneflow::cpu
