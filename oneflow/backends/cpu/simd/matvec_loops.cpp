#include <algorithm>

#include "oneflow/backends/cpu/loops.h"
#include "oneflow/backends/cpu/simd/vector_math.h"

// Each element of the matrix is used once, so memory is the limit. A core draws most from it in a
// few long streams, so the loops take one line at a time from each of several parts of the matrix.
namespace oneflow::cpu::ONEFLOW_ISA {
namespace {

using V = Vector<float>;
constexpr int kStreams = 6;
// The floats that add up in the lanes of one vector, before they move to a double.
constexpr int64_t kStage = 4096;

// Both take kCount lines that are `gap` apart, from `first` on.
template <int kCount>
void AddLines(float* out, const Matrix<float>& row, const Matrix<float>& lines, float scale,
              int64_t first, int64_t gap) {
  float factors[kCount];
  for (int k = 0; k < kCount; ++k) factors[k] = scale * row.at(0, first + k * gap);
  const float* const line = &lines.at(first, 0);
  const int64_t stride = gap * lines.row_stride;
  for (int64_t i = 0, rest = lines.columns; rest > 0; i += V::kLanes, rest -= V::kLanes) {
    V sum = 0;
#pragma GCC unroll 8
    for (int k = 0; k < kCount; ++k)
      sum = sum + factors[k] * V::Load(line + k * stride + i, rest, 0);
    (sum + V::Load(out + i, rest, 0)).Store(out + i, rest);
  }
}

template <int kCount>
void AddDots(float* out, const Matrix<float>& row, const Matrix<float>& lines, float scale,
             int64_t first, int64_t gap) {
  const float* const line = &lines.at(first, 0);
  const int64_t stride = gap * lines.row_stride;
  double totals[kCount]{};
  for (int64_t start = 0; start < lines.columns; start += kStage) {
    const int64_t end = std::min(start + kStage, lines.columns);
    hn::Vec<V::Tag> sums[kCount];
#pragma GCC unroll 8
    for (int k = 0; k < kCount; ++k) sums[k] = hn::Zero(V::Tag());
    for (int64_t i = start; i < end; i += V::kLanes) {
      const V factors = V::Load(row.data + i, end - i, 0);
#pragma GCC unroll 8
      for (int k = 0; k < kCount; ++k)
        sums[k] = hn::MulAdd(factors.raw, V::Load(line + k * stride + i, end - i, 0).raw, sums[k]);
    }
#pragma GCC unroll 8
    for (int k = 0; k < kCount; ++k) totals[k] += V(sums[k]).Sum();
  }
  for (int k = 0; k < kCount; ++k) out[first + k * gap] += scale * static_cast<float>(totals[k]);
}

template <auto kSeveral, auto kOne>
void InStreams(float* out, const Matrix<float>& row, const Matrix<float>& lines, float scale) {
  const int64_t gap = lines.rows / kStreams;
  for (int64_t k = 0; k < gap; ++k) kSeveral(out, row, lines, scale, k, gap);
  for (int64_t k = gap * kStreams; k < lines.rows; ++k) kOne(out, row, lines, scale, k, 0);
}

}  // namespace

constinit const MatvecLoops kMatvecLoops{InStreams<AddLines<kStreams>, AddLines<1>>,
                                         InStreams<AddDots<kStreams>, AddDots<1>>};

}  // namespace oneflow::cpu::ONEFLOW_ISA
