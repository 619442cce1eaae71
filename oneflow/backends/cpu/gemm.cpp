#include "oneflow/backends/cpu/gemm.h"

#include <cblas.h>
#include <oneapi/dnnl/dnnl.h>

#include <algorithm>

#include "oneflow/backends/cpu/onednn.h"
#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/base/error.h"

namespace oneflow::cpu {
namespace {

// Up to this many multiplications, a library's set-up takes longer than the product.
constexpr double kSmallProduct = 512;

template <class T>
void PlainGemm(T* out, const Matrix<T>& a, const Matrix<T>& b, bool accumulate) {
  ParallelFor(a.rows, GrainFor(b.rows * b.columns), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t column = 0; column < b.columns; ++column) {
        T total = accumulate ? out[row * b.columns + column] : 0;
        for (int64_t k = 0; k < a.columns; ++k) {
          total += a.data[row * a.row_stride + k * a.column_stride] *
                   b.data[k * b.row_stride + column * b.column_stride];
        }
        out[row * b.columns + column] = total;
      }
    }
  });
}

// BLAS's description of a matrix: row-major, or the transpose of a row-major one.
struct BlasOperand {
  template <class T>
  explicit BlasOperand(const Matrix<T>& given) : transposed(!given.has_contiguous_rows()) {
    const Matrix<T> stored = transposed ? given.Transposed() : given;
    leading = stored.rows == 1 ? stored.columns : stored.row_stride;
  }

  bool transposed;
  int64_t leading;
};

}  // namespace

template <class T>
void Gemm(T* out, const Matrix<T>& a, const Matrix<T>& b, bool accumulate) {
  const int64_t m = a.rows;
  const int64_t n = b.columns;
  const int64_t k = a.columns;
  const BlasOperand left(a);
  const BlasOperand right(b);
  if (std::is_integral_v<T> ||
      static_cast<double>(m * n) * static_cast<double>(k) <= kSmallProduct ||
      std::max({m, n, k, left.leading, right.leading}) > INT32_MAX) {
    PlainGemm(out, a, b, accumulate);
  } else if constexpr (std::is_same_v<T, float>) {
    onednn::Engine();
    onednn::RequireSuccess(dnnl_sgemm(left.transposed ? 'T' : 'N', right.transposed ? 'T' : 'N', m,
                                      n, k, 1, a.data, left.leading, b.data, right.leading,
                                      accumulate ? 1 : 0, out, n));
  } else if constexpr (std::is_same_v<T, double>) {
    cblas_dgemm(CblasRowMajor, left.transposed ? CblasTrans : CblasNoTrans,
                right.transposed ? CblasTrans : CblasNoTrans, m, n, k, 1, a.data, left.leading,
                b.data, right.leading, accumulate ? 1 : 0, out, n);
  }
}

template void Gemm(float*, const Matrix<float>&, const Matrix<float>&, bool);
template void Gemm(double*, const Matrix<double>&, const Matrix<double>&, bool);
template void Gemm(int64_t*, const Matrix<int64_t>&, const Matrix<int64_t>&, bool);

}  // namespace oneflow::cpu
