#pragma once

#include <optional>

#include "oneflow/backends/cpu/matrix.h"
#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/backends/cpu/staging.h"

namespace oneflow::cpu {

// The matrix in the last two dimensions at a row-major position in the others.
template <class T>
Matrix<T> MatrixAt(const TensorArg& arg, int64_t index) {
  const int64_t last = arg.rank() - 1;
  Matrix<T> matrix{arg.as<T>(), arg.shape[last - 1], arg.shape[last], arg.strides[last - 1],
                   arg.strides[last]};
  for (int64_t dim = last - 2; index > 0; --dim) {
    matrix.data += index % arg.shape[dim] * arg.strides[dim];
    index /= arg.shape[dim];
  }
  return matrix;
}

// An input as matrices that Gemm accepts, copied only if its dtype or strides rule that out.
template <class T>
class MatrixStack {
 public:
  // With `merge_rows`, all dimensions but the last are the rows of a single matrix.
  MatrixStack(Stream& stream, const TensorArg& arg, bool merge_rows = false) : arg_(&arg) {
    if (arg.dtype == kDTypeOf<T> && Describe(merge_rows)) return;
    // Converting a transposed matrix as it lies is much cheaper than transposing it too.
    const bool keep_order = arg.rank() == 2 && IsDense(arg.shape, arg.strides);
    staged_ = Staged::Input(stream, arg, kDTypeOf<T>,
                            keep_order ? Layout{arg.strides} : Layout::RowMajor(arg.shape));
    arg_ = &staged_->arg();
    Describe(merge_rows);
  }
  MatrixStack(const MatrixStack&) = delete;
  MatrixStack& operator=(const MatrixStack&) = delete;
  ~MatrixStack() = default;

  Matrix<T> operator[](int64_t index) const {
    return index == 0 ? first_ : MatrixAt<T>(*arg_, index);
  }

 private:
  bool Describe(bool merge_rows) {
    if (merge_rows && arg_->rank() != 2) {
      const int64_t columns = arg_->shape.back();
      const int64_t rows = arg_->numel() / columns;
      const std::optional<Dims> merged =
          ReshapedStrides(arg_->shape, arg_->strides, {rows, columns});
      if (!merged) return false;
      first_ = {arg_->as<T>(), rows, columns, (*merged)[0], (*merged)[1]};
    } else {
      first_ = MatrixAt<T>(*arg_, 0);
    }
    return first_.is_valid();
  }

  const TensorArg* arg_;
  std::optional<Staged> staged_;
  Matrix<T> first_{};
};

// Calls `body(begin, end)` over a stack of `count` problems of about `multiplications` each. A long
// stack is shared out whole; a short one leaves the threads to each product.
inline void ForEachInStack(int64_t count, int64_t multiplications,
                           FunctionRef<void(int64_t, int64_t)> body) {
  const int64_t threads = count > 1 ? AvailableThreads() : 1;
  const bool is_long = count % threads == 0 || count >= 4 * threads;
  ParallelFor(count, is_long ? GrainFor(multiplications / 8) : count, body);
}

}  // namespace oneflow::cpu
