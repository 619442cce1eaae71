#include "oneflow/backends/cpu/gemm.h"
#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/backends/cpu/staging.h"
#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::cpu {
namespace {

// A tensor as a stack of matrices that Gemm accepts, copied only if its dtype or strides rule that
// out.
template <class T>
class MatrixStack {
 public:
  // With `merge_rows`, all dimensions but the last are the rows of a single matrix.
  MatrixStack(Stream& stream, const TensorArg& arg, bool merge_rows) : arg_(&arg) {
    if (arg.dtype == kDTypeOf<T> && Describe(merge_rows)) return;
    staged_ = Staged::Input(stream, arg, kDTypeOf<T>);
    arg_ = &staged_->arg();
    Describe(merge_rows);
  }
  MatrixStack(const MatrixStack&) = delete;
  MatrixStack& operator=(const MatrixStack&) = delete;
  ~MatrixStack() = default;

  Matrix<T> operator[](int64_t index) const {
    Matrix<T> matrix = first_;
    for (int64_t dim = arg_->rank() - 3; index > 0; --dim) {
      matrix.data += index % arg_->shape[dim] * arg_->strides[dim];
      index /= arg_->shape[dim];
    }
    return matrix;
  }

 private:
  bool Describe(bool merge_rows) {
    const Dims& shape = arg_->shape;
    const Dims& strides = arg_->strides;
    const size_t last = shape.size() - 1;
    if (merge_rows && last != 1) {
      const int64_t rows = arg_->numel() / shape[last];
      const std::optional<Dims> merged = ReshapedStrides(shape, strides, {rows, shape[last]});
      if (!merged) return false;
      first_ = {arg_->as<T>(), rows, shape[last], (*merged)[0], (*merged)[1]};
    } else {
      first_ = {arg_->as<T>(), shape[last - 1], shape[last], strides[last - 1], strides[last]};
    }
    return first_.is_valid();
  }

  const TensorArg* arg_;
  std::optional<Staged> staged_;
  Matrix<T> first_{};
};

template <class T>
void MultiplyStacks(const KernelCall& call, T* out, bool accumulate) {
  const bool shared_b = call.in[1].rank() == 2;
  const bool transpose_b = call.attrs.As<MatmulAttrs>().transpose_b;
  const MatrixStack<T> a(call.stream, call.in[0], shared_b);
  const MatrixStack<T> b(call.stream, call.in[1], false);
  const int64_t result_size = a[0].rows * call.out[0].shape.back();
  const int64_t count = call.out[0].numel() / result_size;
  // A long stack is shared out whole; a short one leaves the threads to each product.
  const bool long_stack =
      count > 1 && (count % AvailableThreads() == 0 || count >= 4 * int64_t{AvailableThreads()});
  ParallelFor(count, long_stack ? GrainFor(result_size * a[0].columns / 8) : count,
              [&](int64_t begin, int64_t end) {
                for (int64_t i = begin; i < end; ++i) {
                  Gemm(out + i * result_size, a[i], transpose_b ? b[i].Transposed() : b[i],
                       accumulate);
                }
              });
}

void Matmul(const KernelCall& call) {
  const TensorArg& bias = call.in[2];
  VisitComputeType(call.out[0].dtype, [&]<class T>(T) {
    const Staged out = Staged::Output(call.stream, call.out[0], kDTypeOf<T>);
    if (bias.present) Copy(out.arg(), bias);
    if (call.in[0].numel() > 0) {
      MultiplyStacks(call, out.as<T>(), bias.present);
    } else if (!bias.present) {
      Fill(out.arg(), 0);
    }
    out.Commit();
  });
}

const CpuKernel kMatmul("matmul", Matmul);

}  // namespace
}  // namespace oneflow::cpu
