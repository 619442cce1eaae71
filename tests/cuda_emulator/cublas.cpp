#include <cublas_v2.h>

#include <algorithm>

#include "stand_in.h"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
struct cublasContext {
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
};

namespace oneflow::emulator {
namespace {

constinit std::atomic<int64_t> last_math{0};

// Column-major matrices, as they are after their operation.
struct Operand {
  bool IsValid(int64_t count) const {
    const int64_t inner = transposed ? columns : rows;
    const int64_t extent = (count - 1) * step + ((transposed ? rows : columns) - 1) * pitch + inner;
    return pitch >= inner && step >= 0 && reinterpret_cast<uintptr_t>(data) % SizeOf(type) == 0 &&
           IsOnCurrentDevice(data, extent * SizeOf(type));
  }
  int64_t IndexOf(int64_t matrix, int64_t row, int64_t column) const {
    return matrix * step + (transposed ? row * pitch + column : column * pitch + row);
  }
  Operand Transposed() const { return {data, type, columns, rows, pitch, step, !transposed}; }

  std::vector<double> Rows(int64_t matrix, bool tf32) const {
    std::vector<double> values(rows * columns);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        const double value = Read(data, type, IndexOf(matrix, row, column));
        values[row * columns + column] =
            tf32 ? std::bit_cast<float>(std::bit_cast<uint32_t>(static_cast<float>(value)) &
                                        ~0x1fffU)
                 : value;
      }
    }
    return values;
  }

  const void* data;
  cudaDataType type;
  int64_t rows;
  int64_t columns;
  int64_t pitch;
  int64_t step;
  bool transposed;
};

bool AreSupported(cudaDataType in, cudaDataType out, cublasComputeType_t compute) {
  if (compute == CUBLAS_COMPUTE_64F) return in == CUDA_R_64F && out == in;
  if (compute == CUBLAS_COMPUTE_32F_FAST_TF32) return in == CUDA_R_32F && out == in;
  return compute == CUBLAS_COMPUTE_32F &&
         (in == CUDA_R_32F || in == CUDA_R_16F || in == CUDA_R_16BF) &&
         (out == in || out == CUDA_R_32F);
}

}  // namespace

extern "C" {

// For ctypes: the cublasMath_t of the last product.
[[gnu::visibility("default")]] int64_t oneflow_emulator_blas_math() { return last_math; }

const char* cublasGetStatusString(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_INVALID_VALUE)
    return "a size, leading dimension, address or workspace is wrong";
  return status == CUBLAS_STATUS_NOT_SUPPORTED ? "those types are not supported"
                                               : cudaGetErrorString(cudaErrorInvalidResourceHandle);
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  handle->workspace = nullptr;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  if (reinterpret_cast<uintptr_t>(workspace) % 256 != 0 || !IsOnCurrentDevice(workspace, bytes))
    return CUBLAS_STATUS_INVALID_VALUE;
  handle->workspace = workspace;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t math) {
  handle->math = math;
  return CUBLAS_STATUS_SUCCESS;
}

// Stricter than the real one: it wants a workspace, which captures need, and no size of 0.
cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int64_t m, int64_t n,
    int64_t k, const void* alpha, const void* data_a, cudaDataType type_a, int64_t pitch_a,
    long long step_a, const void* data_b, cudaDataType type_b, int64_t pitch_b, long long step_b,
    const void* beta, void* data_c, cudaDataType type_c, int64_t pitch_c, long long step_c,
    int64_t count, cublasComputeType_t compute, cublasGemmAlgo_t) {
  if (type_a != type_b || !AreSupported(type_a, type_c, compute))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  const Operand a{data_a, type_a, m, k, pitch_a, step_a, op_a != CUBLAS_OP_N};
  const Operand b{data_b, type_b, k, n, pitch_b, step_b, op_b != CUBLAS_OP_N};
  const Operand c{data_c, type_c, m, n, pitch_c, step_c, false};
  if (std::min({m, n, k, count}) <= 0 || !handle->workspace || !a.IsValid(count) ||
      !b.IsValid(count) || !c.IsValid(count) || (count > 1 && step_c < m)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  last_math = handle->math;
  const cudaDataType factor_type = compute == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F;
  const auto work = [=, scale = Read(alpha, factor_type, 0), keep = Read(beta, factor_type, 0),
                     workspace = handle->workspace] {
    std::memset(workspace, 0xff, 256);
    for (int64_t matrix = 0; matrix < count; ++matrix) {
      const std::vector<double> rows = a.Rows(matrix, compute == CUBLAS_COMPUTE_32F_FAST_TF32);
      const std::vector<double> columns =
          b.Transposed().Rows(matrix, compute == CUBLAS_COMPUTE_32F_FAST_TF32);
      for (int64_t j = 0; j < n; ++j) {
        for (int64_t i = 0; i < m; ++i) {
          const int64_t index = c.IndexOf(matrix, i, j);
          Write(data_c, type_c, index,
                scale * Dot(&rows[i * k], &columns[j * k], k) +
                    (keep == 0 ? 0 : keep * Read(data_c, type_c, index)));
        }
      }
    }
  };
  return QueueLibraryCall(handle->stream, work) == cudaSuccess ? CUBLAS_STATUS_SUCCESS
                                                               : CUBLAS_STATUS_EXECUTION_FAILED;
}

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t op_a,
                               cublasOperation_t op_b, int64_t m, int64_t n, int64_t k,
                               const void* alpha, const void* a, cudaDataType type_a,
                               int64_t pitch_a, const void* b, cudaDataType type_b, int64_t pitch_b,
                               const void* beta, void* c, cudaDataType type_c, int64_t pitch_c,
                               cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx_64(handle, op_a, op_b, m, n, k, alpha, a, type_a, pitch_a, 0, b,
                                       type_b, pitch_b, 0, beta, c, type_c, pitch_c, 0, 1, compute,
                                       algorithm);
}
}

}  // namespace oneflow::emulator
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
