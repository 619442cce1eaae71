#include "oneflow/backends/cuda/blas.h"

#include <cublas_v2.h>

#include "oneflow/backends/cuda/library_state.h"

namespace oneflow::cuda {
namespace {

// On an H100 this comes to the 32 MiB or more that cuBLAS asks for there.
constexpr int64_t kWorkspacePerMultiprocessor = 256 << 10;

void CheckBlas(cublasStatus_t status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  cudaGetLastError();
  Throw(status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorKind::kOutOfMemory : ErrorKind::kRuntime,
        {"cuBLAS failed to ", action, ": ", std::string_view(cublasGetStatusString(status))});
}

struct Blas {
  explicit Blas(CudaStream&) { CheckBlas(cublasCreate(&handle), "start"); }
  cublasHandle_t handle = nullptr;
};

cudaDataType TypeOf(DType dtype) {
  if (IsHalf(dtype)) return dtype == DType::kFloat16 ? CUDA_R_16F : CUDA_R_16BF;
  return dtype == DType::kFloat32 ? CUDA_R_32F : CUDA_R_64F;
}

// The distance between rows, if they are contiguous and do not overlap, and otherwise 0.
int64_t RowPitch(const Matrices& matrices) {
  if (matrices.columns > 1 && matrices.column_stride != 1) return 0;
  if (matrices.rows == 1) return matrices.columns;
  return matrices.row_stride >= matrices.columns ? matrices.row_stride : 0;
}

// cuBLAS is column-major, so to it row-major matrices are already transposed.
std::pair<cublasOperation_t, int64_t> AsTransposed(const Matrices& matrices) {
  if (const int64_t pitch = RowPitch(matrices)) return {CUBLAS_OP_N, pitch};
  return {CUBLAS_OP_T, RowPitch(matrices.Transposed())};
}

std::optional<Matrices> TryMatrices(const TensorArg& arg) {
  const int64_t rows = arg.rank() - 2;
  Matrices found{arg.data,
                 arg.dtype,
                 1,
                 arg.shape[rows],
                 arg.shape[rows + 1],
                 0,
                 arg.strides[rows],
                 arg.strides[rows + 1]};
  for (int64_t dim = rows - 1; dim >= 0; --dim) {
    if (arg.shape[dim] == 1) continue;
    if (found.count == 1) found.step = arg.strides[dim];
    if (arg.strides[dim] != found.step * found.count) return std::nullopt;
    found.count *= arg.shape[dim];
  }
  return found;
}

}  // namespace

Matrices Matrices::Of(const TensorArg& arg) {
  const std::optional<Matrices> found = TryMatrices(arg);
  if (!found) Fail("the matrices are not evenly spaced");
  return *found;
}

Staged StageMatrices(Stream& stream, const TensorArg& arg) {
  const std::optional<Matrices> found = TryMatrices(arg);
  const bool fits = found && found->step >= 0 && AsTransposed(*found).second > 0;
  return Staged::Input(stream, arg, arg.dtype,
                       fits ? Layout{arg.strides} : Layout::RowMajor(arg.shape));
}

void Gemm(Stream& stream, const Matrices& out, const Matrices& a, const Matrices& b,
          bool accumulate, double scale) {
  CudaStream& cuda = CudaStream::Of(stream);
  const bool wide = a.dtype == DType::kFloat64;
  const std::array<double, 2> doubles{scale, accumulate ? 1.0 : 0.0};
  const std::array<float, 2> floats{static_cast<float>(scale), accumulate ? 1.0F : 0.0F};
  const auto factor = [&](int which) {
    return wide ? static_cast<const void*>(&doubles[which]) : &floats[which];
  };
  cublasComputeType_t compute = wide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
  if (a.dtype == DType::kFloat32 && Settings().matmul_tf32) compute = CUBLAS_COMPUTE_32F_FAST_TF32;
  const cublasMath_t math = IsHalf(a.dtype) && !Settings().reduced_precision_sums
                                ? CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION
                                : CUBLAS_DEFAULT_MATH;
  // Taken for each call, so that a captured one has its own, and an idle stream holds none.
  const int64_t workspace_bytes = cuda.multiprocessors() * kWorkspacePerMultiprocessor;
  const Ref<Buffer> workspace = stream.allocator().Allocate(workspace_bytes);

  WithLibrary<Blas>(cuda, [&](const Blas& blas) {
    // Setting the stream resets the workspace, so it comes first.
    CheckBlas(cublasSetStream(blas.handle, cuda.handle()), "select a stream");
    CheckBlas(cublasSetWorkspace(blas.handle, workspace->data(), workspace_bytes),
              "take a workspace");
    CheckBlas(cublasSetMathMode(blas.handle, math), "set the precision");
    // The transpose of a b is that of b times that of a.
    const auto [op_b, pitch_b] = AsTransposed(b);
    const auto [op_a, pitch_a] = AsTransposed(a);
    const cudaDataType type = TypeOf(a.dtype);
    CheckBlas(
        out.count == 1
            ? cublasGemmEx_64(blas.handle, op_b, op_a, out.columns, out.rows, a.columns, factor(0),
                              b.data, type, pitch_b, a.data, type, pitch_a, factor(1), out.data,
                              TypeOf(out.dtype), RowPitch(out), compute, CUBLAS_GEMM_DEFAULT)
            : cublasGemmStridedBatchedEx_64(blas.handle, op_b, op_a, out.columns, out.rows,
                                            a.columns, factor(0), b.data, type, pitch_b, b.step,
                                            a.data, type, pitch_a, a.step, factor(1), out.data,
                                            TypeOf(out.dtype), RowPitch(out), out.step, out.count,
                                            compute, CUBLAS_GEMM_DEFAULT),
        "multiply matrices");
  });
}

}  // namespace oneflow::cuda
