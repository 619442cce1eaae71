#include <cstring>

#include "oneflow/backends/cpu/loops.h"

namespace oneflow::cpu::ONEFLOW_ISA {
namespace {

// A bool is read as a byte, since memory from outside may hold values other than 0 and 1.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <class To, class From>
void Cast(const Tile& to, const Tile& from, int64_t rows, int64_t columns) {
  const auto convert = [](Stored<From> value) {
    return static_cast<Stored<To>>(CastElement<To>(static_cast<From>(value)));
  };
  const int64_t to_step = to.column_stride / int64_t{sizeof(To)};
  const int64_t from_step = from.column_stride / int64_t{sizeof(From)};
  for (int64_t row = 0; row < rows; ++row) {
    auto* __restrict out = reinterpret_cast<Stored<To>*>(to.data + row * to.row_stride);
    const auto* __restrict in =
        reinterpret_cast<const Stored<From>*>(from.data + row * from.row_stride);
    if (to_step == 1 && from_step == 1) {
      for (int64_t i = 0; i < columns; ++i) out[i] = convert(in[i]);
    } else if (std::is_same_v<To, From> && to_step == 1 && from_step == 0) {
      const auto value = convert(*in);
      for (int64_t i = 0; i < columns; ++i) out[i] = value;
    } else {
      // Vectorising this would build each vector from single loads, for no gain.
      for (int64_t i = 0; i < columns; ++i) {
        out[i * to_step] = convert(in[i * from_step]);
        asm volatile("");
      }
    }
  }
}

constexpr CastLoops MakeLoops() {
  CastLoops table{};
  for (int from = 0; from < kNumRealDTypes; ++from) {
    for (int to = 0; to < kNumRealDTypes; ++to) {
      table.loops[from][to] = VisitDType(static_cast<DType>(from), [&]<class From>(From) {
        return VisitDType(static_cast<DType>(to),
                          []<class To>(To) -> CastLoop { return Cast<To, From>; });
      });
    }
  }
  return table;
}

}  // namespace

constinit const CastLoops kCastLoops = MakeLoops();

}  // namespace oneflow::cpu::ONEFLOW_ISA
