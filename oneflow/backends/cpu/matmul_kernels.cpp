#include "oneflow/backends/cpu/gemm.h"
#include "oneflow/backends/cpu/matrix_stack.h"
#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::cpu {
namespace {

template <class T>
void MultiplyStacks(const KernelCall& call, T* out, bool accumulate) {
  const bool transpose_b = call.attrs.As<MatmulAttrs>().transpose_b;
  const MatrixStack<T> a(call.stream, call.in[0], /*merge_rows=*/call.in[1].rank() == 2);
  const MatrixStack<T> b(call.stream, call.in[1]);
  const int64_t rows = a[0].rows;
  const int64_t columns = call.out[0].shape.back();
  ForEachInStack(call.out[0].numel() / (rows * columns), rows * columns * a[0].columns,
                 [&](int64_t begin, int64_t end) {
                   for (int64_t i = begin; i < end; ++i) {
                     Gemm(Matrix<T>::RowMajor(out + i * rows * columns, rows, columns), a[i],
                          transpose_b ? b[i].Transposed() : b[i], accumulate);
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
