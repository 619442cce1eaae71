#include "oneflow/backends/cpu/loops.h"
#include "oneflow/backends/cpu/simd/vector_math.h"

namespace oneflow::cpu::ONEFLOW_ISA {
namespace {

template <Combine kHow, class T>
T Term(T value) {
  if constexpr (kHow == Combine::kSquares) return value * value;
  return value;
}

// For numbers, and for vectors of them.
template <Combine kHow, class T>
T Combined(T a, T b) {
  if constexpr (kHow == Combine::kSum || kHow == Combine::kSquares) return a + b;
  if constexpr (kHow == Combine::kProd) return a * b;
  // NOLINTNEXTLINE(misc-redundant-expression): a NaN wins.
  const auto keep_a = (kHow == Combine::kMax ? a > b : a < b) | (a != a);
  if constexpr (std::is_arithmetic_v<T>) {
    return keep_a ? a : b;
  } else {
    return Select(keep_a, a, b);
  }
}

template <Combine kHow, class T>
T CombinedLanes(Vector<T> values) {
  if constexpr (kHow == Combine::kSum || kHow == Combine::kSquares) return values.Sum();
  T lanes[Vector<T>::kLanes];
  values.Store(lanes);
  for (int64_t half = Vector<T>::kLanes / 2; half > 0; half /= 2) {
    for (int64_t j = 0; j < half; ++j) lanes[j] = Combined<kHow>(lanes[j], lanes[j + half]);
  }
  return lanes[0];
}

// Rows are at most a tile long, so partial results in the input's own type lose little.
template <Combine kHow, class Total, class T>
Total ReduceRow(Total total, const T* in, int64_t count) {
  int64_t i = 0;
  if constexpr (std::is_floating_point_v<T>) {
    using V = Vector<T>;
    constexpr int64_t kLanes = V::kLanes;
    const auto one = [&](int64_t at) { return Term<kHow>(V::Load(in + at)); };
    const auto two = [&](int64_t at) { return Combined<kHow>(one(at), one(at + kLanes)); };
    const auto four = [&](int64_t at) { return Combined<kHow>(two(at), two(at + 2 * kLanes)); };
    if (count >= kLanes) {
      V lanes = one(0);
      for (i = kLanes; i + 8 * kLanes <= count; i += 8 * kLanes)
        lanes = Combined<kHow>(lanes, Combined<kHow>(four(i), four(i + 4 * kLanes)));
      for (; i + kLanes <= count; i += kLanes) lanes = Combined<kHow>(lanes, one(i));
      total = Combined<kHow, Total>(total, CombinedLanes<kHow>(lanes));
    }
  }
  for (; i < count; ++i) total = Combined<kHow, Total>(total, Term<kHow>(in[i]));
  return total;
}

template <Combine kHow, class T>
void Reduce(const Tile& totals, const Tile& in, int64_t rows, int64_t columns) {
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, int64_t>;
  const int64_t step = totals.column_stride / int64_t{sizeof(Total)};
  const int64_t next = in.row_stride / int64_t{sizeof(T)};
  // Rows that share their totals meet before they are widened. A few factors could overflow.
  const bool share = step == 1 && totals.row_stride == 0 && kHow != Combine::kProd;
  for (int64_t row = 0; row < rows; ++row) {
    auto* __restrict out = reinterpret_cast<Total*>(totals.data + row * totals.row_stride);
    const auto* __restrict values = reinterpret_cast<const T*>(in.data) + row * next;
    const auto one = [&](int64_t i) { return Term<kHow>(values[i]); };
    if (step == 0) {
      *out = ReduceRow<kHow>(*out, values, columns);
    } else if (share && row + 4 <= rows) {
      const auto two = [&](int64_t i) { return Combined<kHow>(one(i), one(i + next)); };
      for (int64_t i = 0; i < columns; ++i)
        out[i] = Combined<kHow, Total>(out[i], Combined<kHow>(two(i), two(i + 2 * next)));
      row += 3;
    } else if (step == 1) {
      for (int64_t i = 0; i < columns; ++i) out[i] = Combined<kHow, Total>(out[i], one(i));
    } else {
      for (int64_t i = 0; i < columns; ++i)
        out[i * step] = Combined<kHow, Total>(out[i * step], one(i));
    }
  }
}

template <Combine kHow, class T>
int64_t Find(const std::byte* row, int64_t count) {
  constexpr int64_t kStretch = 64;
  const T* const in = reinterpret_cast<const T*>(row);
  const T extreme = ReduceRow<kHow>(in[0], in, count);
  const auto matches = [&](int64_t i) {
    return (in[i] == extreme) | (in[i] != in[i]);  // NOLINT(misc-redundant-expression)
  };
  int64_t i = 0;
  for (; i + kStretch <= count; i += kStretch) {
    int found = 0;
    for (int64_t j = 0; j < kStretch; ++j) found |= matches(i + j);
    if (found != 0) break;
  }
  // Another thread may have changed the row, so the search must end without a match too.
  while (i + 1 < count && !matches(i)) ++i;
  return i < count ? i : 0;
}

template <Combine kHow>
constexpr std::array<FindLoop, 3> kFinders = {Find<kHow, float>, Find<kHow, double>,
                                              Find<kHow, int64_t>};
template <Combine kHow>
constexpr std::array<ReduceLoop, 3> kByType = {Reduce<kHow, float>, Reduce<kHow, double>,
                                               Reduce<kHow, int64_t>};

}  // namespace

constinit const ReduceLoops kReduceLoops{
    {kByType<Combine::kSum>, kByType<Combine::kProd>, kByType<Combine::kMax>,
     kByType<Combine::kMin>, kByType<Combine::kSquares>},
    kFinders<Combine::kMax>,
    kFinders<Combine::kMin>};

}  // namespace oneflow::cpu::ONEFLOW_ISA
