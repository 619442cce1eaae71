#pragma once

#include <cstdint>

#include "oneflow/backends/cpu/matrix.h"

namespace oneflow::cpu {

// Writes scale * a * b to `out`, whose rows are contiguous, or adds it. T is float, double or
// int64_t. It uses all threads, except inside a ParallelFor.
template <class T>
void Gemm(const Matrix<T>& out, const Matrix<T>& a, const Matrix<T>& b, bool accumulate,
          T scale = 1);

}  // namespace oneflow::cpu
