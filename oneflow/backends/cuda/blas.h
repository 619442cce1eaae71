#pragma once

#include "oneflow/backends/cuda/kernel_registration.h"

namespace oneflow::cuda {

// Evenly spaced matrices. Strides are in elements.
struct Matrices {
  // The leading dimensions of `arg` must be evenly spaced, as they are in StageMatrices' result.
  static Matrices Of(const TensorArg& arg);

  Matrices Transposed() const {
    return {data, dtype, count, columns, rows, step, column_stride, row_stride};
  }
  Matrices Part(int64_t first, int64_t some, int64_t first_row, int64_t some_rows) const {
    return {data + (first * step + first_row * row_stride) * SizeOf(dtype),
            dtype,
            some,
            some_rows,
            columns,
            step,
            row_stride,
            column_stride};
  }

  std::byte* data;
  DType dtype;
  int64_t count;
  int64_t rows;
  int64_t columns;
  int64_t step;
  int64_t row_stride;
  int64_t column_stride;
};

// The argument itself if Gemm can read it, and otherwise a row-major copy.
Staged StageMatrices(Stream& stream, const TensorArg& arg);

// out = scale * a b, plus out if `accumulate`. The rows of `out` are contiguous, and its dtype is
// the floating-point one of a and b, or what that computes in. No size is 0.
void Gemm(Stream& stream, const Matrices& out, const Matrices& a, const Matrices& b,
          bool accumulate, double scale = 1);

}  // namespace oneflow::cuda
