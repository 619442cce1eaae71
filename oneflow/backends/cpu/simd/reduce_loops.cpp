#include "oneflow/backends/cpu/loops.h"

namespace oneflow::cpu::ONEFLOW_ISA {
namespace {

template <Combine kHow, class T>
T Combined(T a, T b) {
  if constexpr (kHow == Combine::kSum) return a + b;
  if constexpr (kHow == Combine::kProd) return a * b;
  const bool keep_a = kHow == Combine::kMax ? a > b : a < b;
  return keep_a | (a != a) ? a : b;  // NOLINT(misc-redundant-expression): a NaN wins.
}

// Rows are at most a tile long, so partial results in the input's own type lose little.
template <Combine kHow, class Total, class T>
Total ReduceRow(Total total, const T* in, int64_t count) {
  constexpr int64_t kLanes = 2 * kVectorBytes / sizeof(T);
  int64_t i = 0;
  if (count >= kLanes) {
    T lanes[kLanes];
    for (; i < kLanes; ++i) lanes[i] = in[i];
    for (; i + kLanes <= count; i += kLanes) {
      for (int64_t j = 0; j < kLanes; ++j) lanes[j] = Combined<kHow>(lanes[j], in[i + j]);
    }
    for (int64_t half = kLanes / 2; half > 0; half /= 2) {
      for (int64_t j = 0; j < half; ++j) lanes[j] = Combined<kHow>(lanes[j], lanes[j + half]);
    }
    total = Combined<kHow, Total>(total, lanes[0]);
  }
  for (; i < count; ++i) total = Combined<kHow, Total>(total, in[i]);
  return total;
}

template <Combine kHow, class T>
void Reduce(const Tile& totals, const Tile& in, int64_t rows, int64_t columns) {
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, int64_t>;
  const int64_t step = totals.column_stride / int64_t{sizeof(Total)};
  for (int64_t row = 0; row < rows; ++row) {
    auto* __restrict out = reinterpret_cast<Total*>(totals.data + row * totals.row_stride);
    const auto* __restrict values = reinterpret_cast<const T*>(in.data + row * in.row_stride);
    if (step == 0) {
      *out = ReduceRow<kHow>(*out, values, columns);
    } else if (step == 1) {
      for (int64_t i = 0; i < columns; ++i) out[i] = Combined<kHow, Total>(out[i], values[i]);
    } else {
      for (int64_t i = 0; i < columns; ++i)
        out[i * step] = Combined<kHow, Total>(out[i * step], values[i]);
    }
  }
}

template <Combine kHow>
constexpr std::array<ReduceLoop, 3> kByType = {Reduce<kHow, float>, Reduce<kHow, double>,
                                               Reduce<kHow, int64_t>};

}  // namespace

constinit const ReduceLoops kReduceLoops{{kByType<Combine::kSum>, kByType<Combine::kProd>,
                                          kByType<Combine::kMax>, kByType<Combine::kMin>}};

}  // namespace oneflow::cpu::ONEFLOW_ISA
