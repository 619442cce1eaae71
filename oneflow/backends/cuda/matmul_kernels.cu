#include "oneflow/backends/cuda/blas.h"
#include "oneflow/backends/cuda/elements.cuh"
#include "oneflow/backends/cuda/launch.cuh"
#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::cuda {
namespace {

__global__ void MultiplyIntegers(Matrices out, Matrices a, Matrices b, int64_t size,
                                 bool accumulate) {
  for (int64_t i = FirstItem(); i < out.count * out.rows * out.columns; i += ItemStep()) {
    const int64_t matrix = i / out.columns / out.rows;
    const std::byte* row =
        a.data + (matrix * a.step + i / out.columns % out.rows * a.row_stride) * size;
    const std::byte* column = b.data + (matrix * b.step + i % out.columns * b.column_stride) * size;
    // Unsigned, so that it may wrap.
    uint64_t sum = accumulate ? Load<int64_t>(out.data + i * size, out.dtype) : 0;
    for (int64_t k = 0; k < a.columns; ++k) {
      sum += static_cast<uint64_t>(Load<int64_t>(row + k * a.column_stride * size, a.dtype)) *
             static_cast<uint64_t>(Load<int64_t>(column + k * b.row_stride * size, b.dtype));
    }
    Store(out.data + i * size, out.dtype, static_cast<int64_t>(sum));
  }
}

// All its rows as one matrix, if its strides allow.
std::optional<TensorArg> AsRows(const TensorArg& arg) {
  const Dims shape{arg.numel() / arg.shape.back(), arg.shape.back()};
  const std::optional<Dims> strides = ReshapedStrides(arg.shape, arg.strides, shape);
  if (!strides) return std::nullopt;
  return TensorArg{arg.data, shape, *strides, arg.dtype, true, 0, arg.device};
}

void Multiply(const KernelCall& call, const TensorArg& out, const TensorArg& left) {
  const Staged staged_a = StageMatrices(call.stream, left);
  const Staged staged_b = StageMatrices(call.stream, call.in[1]);
  const Matrices a = Matrices::Of(staged_a.arg());
  Matrices b = Matrices::Of(staged_b.arg());
  if (call.attrs.As<MatmulAttrs>().transpose_b) b = b.Transposed();
  if (IsFloating(out.dtype)) return Gemm(call.stream, Matrices::Of(out), a, b, call.in[2].present);
  Launch(call.stream, Grid::For(call.stream, out.numel()), MultiplyIntegers, Matrices::Of(out), a,
         b, SizeOf(out.dtype), call.in[2].present);
}

void Matmul(const KernelCall& call) {
  if (call.out[0].numel() == 0) return;
  const TensorArg& a = call.in[0];
  const Staged out = Staged::Output(call.stream, call.out[0], a.dtype);
  if (call.in[2].present) Copy(call.stream, out.arg(), call.in[2]);
  if (a.numel() == 0) {
    if (!call.in[2].present) Fill(call.stream, out.arg(), 0);
  } else if (call.in[1].rank() > 2 || a.rank() == 2) {
    Multiply(call, out.arg(), a);
  } else {
    const Staged rows = Staged::Input(call.stream, a, a.dtype,
                                      AsRows(a) ? Layout{a.strides} : Layout::RowMajor(a.shape));
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): both were staged to that end.
    Multiply(call, *AsRows(out.arg()), *AsRows(rows.arg()));
  }
  out.Commit();
}

const CudaKernel kMatmul("matmul", Matmul);

}  // namespace
}  // namespace oneflow::cuda
