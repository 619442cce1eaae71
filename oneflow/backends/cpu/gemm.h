#pragma once

#include <cstdint>

namespace oneflow::cpu {

// A matrix whose rows or whose columns are contiguous. Strides are in elements.
template <class T>
struct Matrix {
  const T* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;

  static Matrix RowMajor(const T* data, int64_t rows, int64_t columns) {
    return {data, rows, columns, columns, 1};
  }
  Matrix Transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  bool has_contiguous_rows() const {
    return (column_stride == 1 || columns == 1) && (row_stride >= columns || rows == 1);
  }
  bool is_valid() const { return has_contiguous_rows() || Transposed().has_contiguous_rows(); }
};

// Writes a * b to the row-major `out`, or adds it. T is float, double or int64_t. It uses all
// threads, except inside a ParallelFor.
template <class T>
void Gemm(T* out, const Matrix<T>& a, const Matrix<T>& b, bool accumulate);

}  // namespace oneflow::cpu
