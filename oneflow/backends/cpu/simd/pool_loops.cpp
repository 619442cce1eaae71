#include <limits>

#include "oneflow/backends/cpu/loops.h"

namespace oneflow::cpu::ONEFLOW_ISA {
namespace {

// Calls `body(lane, width)` over a pixel's lanes, in strips whose width the compiler knows.
[[gnu::always_inline]] inline void ForEachStrip(int64_t lanes, const auto& body) {
  int64_t lane = 0;
  for (; lane + 16 <= lanes; lane += 16) body(lane, std::integral_constant<int, 16>());
  for (; lane + 8 <= lanes; lane += 8) body(lane, std::integral_constant<int, 8>());
  for (; lane < lanes; ++lane) body(lane, std::integral_constant<int, 1>());
}

// Calls `body(output offset, lane, width, for_each_pixel, divisor)` for each strip of each window.
[[gnu::always_inline]] inline void ForEachWindow(const PoolPlane& plane, const auto& body) {
  int64_t at = 0;
  for (const Window& row : plane.rows) {
    for (const Window& column : plane.columns) {
      const auto for_each_pixel = [&](const auto& visit) {
        for (int64_t y = row.begin; y < row.end; y += row.step) {
          for (int64_t x = column.begin; x < column.end; x += column.step)
            visit(y * plane.input_width + x);
        }
      };
      ForEachStrip(plane.lanes, [&](int64_t lane, auto width) {
        body(at + lane, lane, width, for_each_pixel, row.weight * column.weight);
      });
      at += plane.lanes;
    }
  }
}

template <class T>
[[gnu::flatten]] void Max(T* out, int32_t* indices, const T* in, const PoolPlane& plane) {
  ForEachWindow(
      plane, [&](int64_t at, int64_t lane, auto width, const auto& for_each_pixel, int64_t) {
        constexpr int kWidth = width();
        T best[kWidth];
        int32_t source[kWidth];
        for (int i = 0; i < kWidth; ++i) {
          best[i] = -std::numeric_limits<T>::infinity();
          source[i] = -1;
        }
        for_each_pixel([&](int64_t pixel) {
          const T* values = in + pixel * plane.lanes + lane;
#pragma GCC unroll 1
          for (int i = 0; i < kWidth; ++i) {
            // NOLINTNEXTLINE(misc-redundant-expression): a NaN wins.
            const bool wins = (values[i] > best[i]) | (values[i] != values[i]) | (source[i] < 0);
            best[i] = wins ? values[i] : best[i];
            source[i] = wins ? static_cast<int32_t>(pixel) : source[i];
          }
        });
        for (int i = 0; i < kWidth; ++i) {
          out[at + i] = best[i];
          // A dilated window can step over the whole input.
          indices[at + i] = source[i] < 0 ? 0 : source[i];
        }
      });
}

template <class T>
[[gnu::flatten]] void Average(T* out, const T* in, const PoolPlane& plane) {
  ForEachWindow(plane, [&](int64_t at, int64_t lane, auto width, const auto& for_each_pixel,
                           int64_t divisor) {
    // In double, as a global average adds up a whole image.
    constexpr int kWidth = width();
    double sums[kWidth] = {};
    for_each_pixel([&](int64_t pixel) {
#pragma GCC unroll 1
      for (int i = 0; i < kWidth; ++i) sums[i] += in[pixel * plane.lanes + lane + i];
    });
    for (int i = 0; i < kWidth; ++i)
      out[at + i] = static_cast<T>(sums[i]) / static_cast<T>(divisor);
  });
}

template <class T>
[[gnu::flatten]] void AverageBackward(T* out, const T* grad, const PoolPlane& plane) {
  ForEachWindow(plane, [&](int64_t at, int64_t lane, auto width, const auto& for_each_pixel,
                           int64_t divisor) {
    constexpr int kWidth = width();
    T shares[kWidth];
    for (int i = 0; i < kWidth; ++i) shares[i] = grad[at + i] / static_cast<T>(divisor);
    for_each_pixel([&](int64_t pixel) {
      T* totals = out + pixel * plane.lanes + lane;
      for (int i = 0; i < kWidth; ++i) totals[i] += shares[i];
    });
  });
}

template <class T>
constexpr PoolLoopsOf<T> kLoops{Max<T>, Average<T>, AverageBackward<T>};

}  // namespace

constinit const PoolLoops kPoolLoops{kLoops<float>, kLoops<double>};

}  // namespace oneflow::cpu::ONEFLOW_ISA
