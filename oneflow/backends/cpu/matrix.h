#pragma once

#include <cstdint>

namespace oneflow::cpu {

// Borrowed elements. Strides are in elements.
template <class T>
struct Matrix {
  T* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;

  static Matrix RowMajor(T* data, int64_t rows, int64_t columns) {
    return {data, rows, columns, columns, 1};
  }
  T& at(int64_t row, int64_t column) const {
    return data[row * row_stride + column * column_stride];
  }
  Matrix Transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  Matrix Rows(int64_t first, int64_t count) const {
    return {&at(first, 0), count, columns, row_stride, column_stride};
  }
  Matrix Columns(int64_t first, int64_t count) const {
    return Transposed().Rows(first, count).Transposed();
  }

  bool has_contiguous_rows() const {
    return (column_stride == 1 || columns == 1) && (row_stride >= columns || rows == 1);
  }
  // Whether Gemm takes it.
  bool is_valid() const { return has_contiguous_rows() || Transposed().has_contiguous_rows(); }
};

}  // namespace oneflow::cpu
