#include "oneflow/backends/cpu/gemm.h"

#include <cblas.h>
#include <oneapi/dnnl/dnnl.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "oneflow/backends/cpu/loops.h"
#include "oneflow/backends/cpu/onednn.h"
#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/base/shape.h"

namespace oneflow::cpu {
namespace {

// Up to this many multiplications, any set-up takes longer than the product.
constexpr double kTinyProduct = 256;
// The multiplications that repay waking a thread.
constexpr int64_t kGrainProduct = int64_t{1} << 18;
constexpr int64_t kLongestDot = 4096;
constexpr int64_t kLeastLine = 16;

template <class T>
void PlainGemm(const Matrix<T>& out, const Matrix<T>& a, const Matrix<T>& b, bool accumulate,
               T scale) {
  ParallelFor(a.rows, GrainFor(b.rows * b.columns), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t column = 0; column < b.columns; ++column) {
        T total = 0;
        for (int64_t k = 0; k < a.columns; ++k) total += a.at(row, k) * b.at(k, column);
        out.at(row, column) = accumulate ? out.at(row, column) + scale * total : scale * total;
      }
    }
  });
}

float* ThreadRoom() {
  struct alignas(kVectorBytes) Room {
    float floats[kGemmRoom];
  };
  thread_local const auto room = std::make_unique_for_overwrite<Room>();
  return room->floats;
}

// Threads divide the columns where that comes out even, as each then packs only its own.
void TiledGemm(const Matrix<float>& out, const Matrix<float>& a, const Matrix<float>& b,
               bool accumulate, float scale) {
  const GemmLoops& loops = ActiveGemmLoops();
  const int64_t panels = CeilDiv(out.columns, loops.tile_columns);
  const int64_t threads = AvailableThreads();
  const bool by_columns =
      out.rows < 2 * out.columns &&
      (panels % threads == 0 || panels >= 8 * threads || out.rows <= loops.tile_rows);
  const int64_t unit = by_columns ? loops.tile_columns : loops.tile_rows;
  const int64_t size = by_columns ? out.columns : out.rows;
  const int64_t unit_product = unit * a.columns * (by_columns ? out.rows : out.columns);
  ParallelFor(CeilDiv(size, unit), kGrainProduct / unit_product + 1,
              [&](int64_t begin, int64_t end) {
                const int64_t first = begin * unit;
                const int64_t count = std::min(end * unit, size) - first;
                if (by_columns) {
                  loops.multiply(out.Columns(first, count), a, b.Columns(first, count), accumulate,
                                 scale, ThreadRoom());
                } else {
                  loops.multiply(out.Rows(first, count), a.Rows(first, count), b, accumulate, scale,
                                 ThreadRoom());
                }
              });
}

// A product with one row. False if the loops cannot read its operands, or would fill no vector.
bool RowGemm(const Matrix<float>& out, const Matrix<float>& row, const Matrix<float>& b,
             bool accumulate, float scale) {
  const bool dots = b.row_stride == 1 && row.column_stride == 1;
  const bool sums_lines = b.column_stride == 1 && b.columns >= kLeastLine;
  if (row.rows > 1 || out.column_stride != 1 || b.rows < kLeastLine || !(dots || sums_lines) ||
      ActiveIsa() == Isa::kBaseline) {
    return false;
  }
  const MatvecLoops& loops = ActiveMatvecLoops();
  if (!accumulate) std::fill_n(out.data, out.columns, 0.0F);
  if (dots) {
    ParallelFor(b.columns, GrainFor(b.rows / 4), [&](int64_t begin, int64_t end) {
      loops.dots(out.data + begin, row, b.Columns(begin, end - begin).Transposed(), scale);
    });
    return true;
  }
  // Threads take whole lines, which keeps their streams unbroken, and their sums meet afterwards.
  const int64_t parts = std::clamp<int64_t>(b.rows / std::max(kLeastLine, GrainFor(b.columns / 4)),
                                            1, AvailableThreads());
  std::vector<float> others((parts - 1) * b.columns);
  ParallelFor(parts, 1, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      const int64_t first = b.rows * part / parts;
      const int64_t count = b.rows * (part + 1) / parts - first;
      loops.sum_lines(part == 0 ? out.data : &others[(part - 1) * b.columns],
                      row.Columns(first, count), b.Rows(first, count), scale);
    }
  });
  AddPartialSums(out.data, others.data(), parts - 1, b.columns);
  return true;
}

// One long sum in float32 loses digits, so it is halved until the parts are short.
void SplitDot(const Matrix<float>& out, const Matrix<float>& a, const Matrix<float>& b,
              bool accumulate, float scale) {
  const int64_t half = a.columns / 2;
  std::array<float, 2> parts{};
  Gemm(Matrix<float>::RowMajor(parts.data(), 1, 1), a.Columns(0, half), b.Rows(0, half), false);
  Gemm(Matrix<float>::RowMajor(&parts[1], 1, 1), a.Columns(half, a.columns - half),
       b.Rows(half, b.rows - half), false);
  *out.data = (accumulate ? *out.data : 0) + scale * (parts[0] + parts[1]);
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

void AddPartialSums(float* total, const float* others, int64_t count, int64_t size) {
  if (count == 0) return;
  ParallelFor(size, kGrainElements, [&](int64_t begin, int64_t end) {
    for (const float* other = others; other < others + count * size; other += size) {
      for (int64_t i = begin; i < end; ++i) total[i] += other[i];
    }
  });
}

template <class T>
void Gemm(const Matrix<T>& out, const Matrix<T>& a, const Matrix<T>& b, bool accumulate, T scale) {
  const int64_t m = a.rows;
  const int64_t n = b.columns;
  const int64_t k = a.columns;
  const BlasOperand left(a);
  const BlasOperand right(b);
  const BlasOperand result(out);
  if (std::is_integral_v<T> ||
      static_cast<double>(m * n) * static_cast<double>(k) <= kTinyProduct ||
      std::max({m, n, k, left.leading, right.leading, result.leading}) > INT32_MAX) {
    PlainGemm(out, a, b, accumulate, scale);
  } else if constexpr (std::is_same_v<T, float>) {
    if (m * n == 1 && k > kLongestDot) return SplitDot(out, a, b, accumulate, scale);
    if (RowGemm(out, a, b, accumulate, scale) ||
        RowGemm(out.Transposed(), b.Transposed(), a.Transposed(), accumulate, scale)) {
      return;
    }
    // oneDNN has vector code for the CPUs for which we have none.
    if (m > 1 && n > 1 && ActiveIsa() != Isa::kBaseline)
      return TiledGemm(out, a, b, accumulate, scale);
    onednn::Engine();
    onednn::RequireSuccess(dnnl_sgemm(left.transposed ? 'T' : 'N', right.transposed ? 'T' : 'N', m,
                                      n, k, scale, a.data, left.leading, b.data, right.leading,
                                      accumulate ? 1 : 0, out.data, result.leading));
  } else if constexpr (std::is_same_v<T, double>) {
    cblas_dgemm(CblasRowMajor, left.transposed ? CblasTrans : CblasNoTrans,
                right.transposed ? CblasTrans : CblasNoTrans, m, n, k, scale, a.data, left.leading,
                b.data, right.leading, accumulate ? 1 : 0, out.data, result.leading);
  }
}

template void Gemm(const Matrix<float>&, const Matrix<float>&, const Matrix<float>&, bool, float);
template void Gemm(const Matrix<double>&, const Matrix<double>&, const Matrix<double>&, bool,
                   double);
template void Gemm(const Matrix<int64_t>&, const Matrix<int64_t>&, const Matrix<int64_t>&, bool,
                   int64_t);

}  // namespace oneflow::cpu
