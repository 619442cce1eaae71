#include <algorithm>
#include <utility>

#include "oneflow/backends/cpu/loops.h"
#include "oneflow/backends/cpu/simd/transpose.h"

// A block of `b` is packed into panels of columns, which stay in the second-level cache while the
// rows of `a` pass. Those are read one element at a time, so `a` can have any layout, and small
// products pay for little set-up.
namespace oneflow::cpu::ONEFLOW_ISA {
namespace {

using V = Vector<float>;
constexpr int64_t kLanes = V::kLanes;
// The tile of results fills the vector registers, but for one row of `b` and an element of `a`.
constexpr int kRows = 6;
constexpr int kVectors = kLanes == 16 ? 4 : 2;
constexpr int64_t kPanelWidth = kVectors * kLanes;
constexpr int64_t kPanelDepth = 256;
// Half of that cache, on most CPUs with these vectors.
constexpr int64_t kBlockWidth = kLanes == 16 ? 512 : 256;
constexpr int64_t kLineFloats = 16;
constexpr int64_t kRowsAhead = 8;
// Whole tiles, and whole cache lines of a transposed `a`.
constexpr int64_t kBandRows = 48;
static_assert(kPanelDepth * (kBlockWidth + kBandRows) <= kGemmRoom);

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
#pragma GCC unroll 32
  for (int i = 0; i < kHeight * kWidth; ++i)
    __builtin_prefetch(job.out + i / kWidth * job.out_stride + i % kWidth * kLanes, 1);
  const float* a = job.a;
  const float* b = job.panel;
  const int64_t row_stride = job.a_row_stride;
  const int64_t column_stride = job.a_column_stride;
#pragma GCC unroll 4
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
void Pack(float* panel, int64_t width, const Matrix<float>& given) {
  // Vector stores could change `given`, for all the compiler knows.
  const Matrix<float> b = given;
  if (b.column_stride == 1) {
    for (int64_t k = 0; k < b.rows; ++k) {
      for (int64_t j = 0; j < width; j += kLanes) {
        // The CPU cannot foresee short pieces that lie pages apart.
        __builtin_prefetch(&b.at(k + kRowsAhead, j), 0, 2);
        V::Load(&b.at(k, j), b.columns - j, 0).Store(panel + k * width + j);
      }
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

int64_t WholeVectors(int64_t count) { return (count + kLanes - 1) / kLanes * kLanes; }

void PackBlock(float* panels, const Matrix<float>& b) {
  // Contiguous rows are read a few at a time, from end to end.
  const int64_t step = b.column_stride == 1 ? 4 : b.rows;
  for (int64_t k = 0; k < b.rows; k += step) {
    for (int64_t left = 0; left < b.columns; left += kPanelWidth) {
      const int64_t columns = std::min(kPanelWidth, b.columns - left);
      const int64_t width = WholeVectors(columns);
      Pack(panels + left * b.rows + k * width, width,
           b.Rows(k, std::min(step, b.rows - k)).Columns(left, columns));
    }
  }
}

void MultiplyPanels(const Matrix<float>& out, const Matrix<float>& a, const float* panels,
                    bool accumulate, float scale) {
  const bool is_wide = out.columns > kPanelWidth;
  for (int64_t row = 0; row < out.rows;) {
    // A tile of one or two rows would wait on its own sums, so the last two share their rows.
    const int64_t rest = out.rows - row;
    const int64_t height = rest > kRows + 2 ? kRows : rest > kRows ? rest / 2 : rest;
    for (int64_t i = height; is_wide && a.column_stride == 1 && i < std::min(2 * height, rest);
         ++i) {
      for (int64_t k = 0; k < a.columns; k += kLineFloats)
        __builtin_prefetch(&a.at(row + i, k), 0, 2);
    }
    for (int64_t left = 0; left < out.columns; left += kPanelWidth) {
      const int64_t columns = std::min(kPanelWidth, out.columns - left);
      kTiles[(height - 1) * kVectors + (columns - 1) / kLanes](
          {&out.at(row, left), out.row_stride, &a.at(row, 0), a.row_stride, a.column_stride,
           panels + left * a.columns, a.columns, columns, scale, accumulate});
    }
    row += height;
  }
}

// Each column of a transposed `a` lies in another cache line. So it is copied a band at a time,
// with the rows of each tile together.
void MultiplyInBands(const Matrix<float>& out, const Matrix<float>& a, const float* panels,
                     bool accumulate, float scale, float* __restrict band) {
  const int64_t depth = a.columns;
  const int64_t stride = a.column_stride;
  // The last rows stay where they are, and are more than a tile if they are not a whole one.
  const int64_t copied = out.rows % kRows == 0 ? out.rows : (out.rows / kRows - 1) * kRows;
  for (int64_t top = 0; top < copied; top += kBandRows) {
    const int64_t rows = std::min(kBandRows, copied - top);
    for (int64_t k = 0; k < depth; ++k) {
      const float* const column = a.data + k * stride + top;
      for (int64_t i = 0; i <= kBandRows; i += kLineFloats)
        __builtin_prefetch(column + kRowsAhead * stride + i, 0, 2);
      for (int64_t i = 0; i < rows; i += kRows)
        std::memcpy(band + i * depth + k * kRows, column + i, kRows * sizeof(float));
    }
    for (int64_t i = 0; i < rows; i += kRows) {
      MultiplyPanels(out.Rows(top + i, kRows), {band + i * depth, kRows, depth, 1, kRows}, panels,
                     accumulate, scale);
    }
  }
  MultiplyPanels(out.Rows(copied, out.rows - copied), a.Rows(copied, out.rows - copied), panels,
                 accumulate, scale);
}

void Multiply(const Matrix<float>& out, const Matrix<float>& a, const Matrix<float>& b,
              bool accumulate, float scale, float* room) {
  const auto even_part = [](int64_t size, int64_t most, int64_t unit) {
    const int64_t parts = (size + most - 1) / most;
    return (size + parts * unit - 1) / (parts * unit) * unit;
  };
  const int64_t block_width = even_part(out.columns, kBlockWidth, kPanelWidth);
  const int64_t block_depth = even_part(a.columns, kPanelDepth, kLanes);
  for (int64_t left = 0; left < out.columns; left += block_width) {
    const Matrix<float> part = out.Columns(left, std::min(block_width, out.columns - left));
    for (int64_t k = 0; k < a.columns; k += block_depth) {
      const Matrix<float> factors = a.Columns(k, std::min(block_depth, a.columns - k));
      PackBlock(room, b.Rows(k, factors.columns).Columns(left, part.columns));
      if (a.row_stride == 1 && a.rows >= kBandRows && part.columns >= 4 * kPanelWidth) {
        MultiplyInBands(part, factors, room, accumulate || k > 0, scale,
                        room + kPanelDepth * kBlockWidth);
      } else {
        MultiplyPanels(part, factors, room, accumulate || k > 0, scale);
      }
    }
  }
}

}  // namespace

constinit const GemmLoops kGemmLoops{Multiply, MultiplyPanels, kRows, kPanelWidth};

}  // namespace oneflow::cpu::ONEFLOW_ISA
