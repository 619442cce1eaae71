#include <algorithm>
#include <utility>

#include "oneflow/backends/cpu/loops.h"
#include "oneflow/backends/cpu/simd/transpose.h"

// Only `b` is packed, a panel of columns at a time. `a` is read where it lies, one element at a
// time, so its layout does not matter and small products pay for no set-up.
namespace oneflow::cpu::ONEFLOW_ISA {
namespace {

using V = Vector<float>;
constexpr int64_t kLanes = V::kLanes;
// The tile of results fills the vector registers, but for one row of `b` and an element of `a`.
constexpr int kRows = 6;
constexpr int kVectors = kLanes == 16 ? 4 : 2;
constexpr int64_t kPanelWidth = kVectors * kLanes;
// A panel then takes half of the first-level cache or so.
constexpr int64_t kPanelDepth = 256;
// The rows of `a` that stay in the second-level cache while the panels pass.
constexpr int64_t kRowsPerBlock = 64 * kRows;

struct TileJob {
  float* out;
  int64_t out_stride;
  const float* a;
  int64_t a_row_stride;
  int64_t a_column_stride;
  const float* panel;
  int64_t depth;
  int64_t columns;
  float scale;
  bool accumulate;
};

template <int kHeight, int kWidth>
void MultiplyTile(const TileJob& job) {
  const V::Tag tag;
  hn::Vec<V::Tag> sums[kHeight][kWidth];
#pragma GCC unroll 32
  for (int i = 0; i < kHeight * kWidth; ++i) sums[i / kWidth][i % kWidth] = hn::Zero(tag);
  const float* a = job.a;
  const float* b = job.panel;
  const int64_t row_stride = job.a_row_stride;
  const int64_t column_stride = job.a_column_stride;
  for (int64_t k = job.depth; k > 0; --k, a += column_stride, b += kWidth * kLanes) {
#pragma GCC unroll 8
    for (int row = 0; row < kHeight; ++row) {
      const auto factor = hn::Set(tag, a[row * row_stride]);
#pragma GCC unroll 8
      for (int j = 0; j < kWidth; ++j)
        sums[row][j] = hn::MulAdd(factor, hn::Load(tag, b + j * kLanes), sums[row][j]);
    }
  }
#pragma GCC unroll 32
  for (int i = 0; i < kHeight * kWidth; ++i) {
    const int64_t column = i % kWidth * kLanes;
    float* const out = job.out + i / kWidth * job.out_stride + column;
    const int64_t count = i % kWidth == kWidth - 1 ? job.columns - column : kLanes;
    const V product = V(sums[i / kWidth][i % kWidth]) * job.scale;
    (job.accumulate ? product + V::Load(out, count, 0) : product).Store(out, count);
  }
}

template <int... kIndices>
constexpr auto TileTable(std::integer_sequence<int, kIndices...>) {
  return std::array{MultiplyTile<kIndices / kVectors + 1, kIndices % kVectors + 1>...};
}
constexpr auto kTiles = TileTable(std::make_integer_sequence<int, kRows * kVectors>());

// Copies `b` to rows of `width`, filled up with zeros.
void Pack(float* panel, int64_t width, const Matrix<float>& b) {
  if (b.column_stride == 1) {
    for (int64_t k = 0; k < b.rows; ++k) {
      for (int64_t j = 0; j < width; j += kLanes)
        V::Load(&b.at(k, j), b.columns - j, 0).Store(panel + k * width + j);
    }
    return;
  }
  const int64_t square_rows = b.row_stride == 1 ? b.rows / kLanes * kLanes : 0;
  for (int64_t j = 0; j < width; j += kLanes) {
    int64_t k = 0;
    for (; j + kLanes <= b.columns && k < square_rows; k += kLanes) {
      TransposeSquare([&](int64_t i) { return panel + (k + i) * width + j; },
                      [&](int64_t i) { return &b.at(k, j + i); });
    }
    for (; k < b.rows; ++k) {
      V(0).Store(panel + k * width + j);
      for (int64_t i = j; i < std::min(j + kLanes, b.columns); ++i)
        panel[k * width + i] = b.at(k, i);
    }
  }
}

void MultiplyPanel(const Matrix<float>& out, const Matrix<float>& a, const float* panel,
                   bool accumulate, float scale) {
  const int64_t vectors = (out.columns + kLanes - 1) / kLanes;
  for (int64_t row = 0; row < out.rows;) {
    // A tile of one or two rows would wait on its own sums, so the last two share their rows.
    const int64_t rest = out.rows - row;
    const int64_t height = rest > kRows + 2 ? kRows : rest > kRows ? rest / 2 : rest;
    kTiles[(height - 1) * kVectors + vectors - 1]({&out.at(row, 0), out.row_stride, &a.at(row, 0),
                                                   a.row_stride, a.column_stride, panel, a.columns,
                                                   out.columns, scale, accumulate});
    row += height;
  }
}

void Multiply(const Matrix<float>& out, const Matrix<float>& a, const Matrix<float>& b,
              bool accumulate, float scale) {
  alignas(kVectorBytes) float panel[kPanelDepth * kPanelWidth];
  for (int64_t k = 0; k < a.columns; k += kPanelDepth) {
    const int64_t depth = std::min(kPanelDepth, a.columns - k);
    for (int64_t top = 0; top < out.rows; top += kRowsPerBlock) {
      const int64_t bottom = std::min(top + kRowsPerBlock, out.rows);
      for (int64_t left = 0; left < out.columns; left += kPanelWidth) {
        const int64_t columns = std::min(kPanelWidth, out.columns - left);
        const int64_t vectors = (columns + kLanes - 1) / kLanes;
        Pack(panel, vectors * kLanes, b.Rows(k, depth).Columns(left, columns));
        MultiplyPanel(out.Rows(top, bottom - top).Columns(left, columns),
                      a.Rows(top, bottom - top).Columns(k, depth), panel, accumulate || k > 0,
                      scale);
      }
    }
  }
}

}  // namespace

constinit const GemmLoops kGemmLoops{Multiply, MultiplyPanel, kRows, kPanelWidth};

}  // namespace oneflow::cpu::ONEFLOW_ISA
