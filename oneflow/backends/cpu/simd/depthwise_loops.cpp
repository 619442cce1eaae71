#include <algorithm>
#include <utility>

#include "oneflow/backends/cpu/simd/conv_epilogue.h"

namespace oneflow::cpu::ONEFLOW_ISA {
namespace {

using V = Vector<float>;
constexpr int64_t kLanes = V::kLanes;
// Enough independent sums to hide the latency of a multiplication.
constexpr int kMostPixels = 8;
constexpr int kMostTaps = 9;

template <int kPixels>
void CorrelatePixels(const PixelGrid& out, int64_t offset, const float* source, int64_t step,
                     std::span<const Tap> taps, const float* weights, const ConvEpilogue& given) {
  hn::Vec<V::Tag> sums[kPixels];
#pragma GCC unroll 8
  for (int i = 0; i < kPixels; ++i) sums[i] = V(0).raw;
  for (const Tap& tap : taps) {
    const V weight = V::Load(weights + tap.weight * kLanes);
    const float* const first = source + tap.offset;
#pragma GCC unroll 8
    for (int i = 0; i < kPixels; ++i)
      sums[i] = hn::MulAdd(weight.raw, V::Load(first + i * step).raw, sums[i]);
  }
  const ConvEpilogue epilogue = given;
  const PixelGrid grid = out;
#pragma GCC unroll 8
  for (int i = 0; i < kPixels; ++i)
    Finish(grid.data, offset + i * grid.column_stride, V(sums[i]), epilogue);
}

template <int kTaps>
void AccumulateTaps(float* weights, const PixelGrid& grad, const PixelGrid& source, int64_t rows,
                    int64_t columns, const Tap* taps) {
  hn::Vec<V::Tag> sums[kTaps];
  int64_t offsets[kTaps];
#pragma GCC unroll 9
  for (int i = 0; i < kTaps; ++i) {
    sums[i] = V(0).raw;
    offsets[i] = taps[i].offset;
  }
  for (int64_t row = 0; row < rows; ++row) {
    const float* g = grad.data + row * grad.row_stride;
    const float* x = source.data + row * source.row_stride;
    for (int64_t rest = columns; rest > 0;
         --rest, g += grad.column_stride, x += source.column_stride) {
      const V factor = V::Load(g);
#pragma GCC unroll 9
      for (int i = 0; i < kTaps; ++i)
        sums[i] = hn::MulAdd(factor.raw, V::Load(x + offsets[i]).raw, sums[i]);
    }
  }
#pragma GCC unroll 9
  for (int i = 0; i < kTaps; ++i) {
    float* const weight = weights + taps[i].weight * kLanes;
    (V::Load(weight) + V(sums[i])).Store(weight);
  }
}

constexpr auto kByPixels = []<int... kIndices>(std::integer_sequence<int, kIndices...>) {
  return std::array{CorrelatePixels<kIndices + 1>...};
}(std::make_integer_sequence<int, kMostPixels>());
constexpr auto kByTaps = []<int... kIndices>(std::integer_sequence<int, kIndices...>) {
  return std::array{AccumulateTaps<kIndices + 1>...};
}(std::make_integer_sequence<int, kMostTaps>());

void Correlate(const PixelGrid& out, const PixelGrid& source, int64_t rows, int64_t columns,
               std::span<const Tap> taps, const float* weights, const ConvEpilogue& epilogue) {
  const int64_t runs = (columns + kMostPixels - 1) / kMostPixels;
  const int64_t run = (columns + runs - 1) / runs;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += run) {
      kByPixels[std::min(run, columns - column) - 1](
          out, row * out.row_stride + column * out.column_stride,
          source.data + row * source.row_stride + column * source.column_stride,
          source.column_stride, taps, weights, epilogue);
    }
  }
}

void Accumulate(float* weights, const PixelGrid& grad, const PixelGrid& source, int64_t rows,
                int64_t columns, std::span<const Tap> taps) {
  for (size_t done = 0; done < taps.size(); done += kMostTaps) {
    kByTaps[std::min<size_t>(kMostTaps, taps.size() - done) - 1](weights, grad, source, rows,
                                                                 columns, &taps[done]);
  }
}

}  // namespace

constinit const DepthwiseLoops kDepthwiseLoops{Correlate, Accumulate};

}  // namespace oneflow::cpu::ONEFLOW_ISA
