#include "oneflow/backends/cpu/loops.h"
#include "oneflow/backends/cpu/simd/transpose.h"

namespace oneflow::cpu::ONEFLOW_ISA {
namespace {

constexpr int64_t kBlock = Vector<float>::kLanes;

// Walks the plain filters a vector at a time. Each of those weights is one vector of the blocked
// form.
template <bool kPack>
void Reorder(float* blocked, float* plain, int64_t channels, int64_t taps) {
  const int64_t filter_size = channels * taps;
  for (int64_t first = 0; first < filter_size; first += kBlock * taps) {
    int64_t channel = 0;
    int64_t tap = 0;
    for (int64_t at = first; at < first + kBlock * taps; at += kBlock) {
      float* vectors[kBlock];
      for (float*& vector : vectors) {
        vector = blocked + (first + tap * kBlock + channel) * kBlock;
        if (++tap == taps) {
          tap = 0;
          ++channel;
        }
      }
      const auto in_blocked = [&](int64_t i) { return vectors[i]; };
      const auto in_plain = [&](int64_t filter) { return plain + filter * filter_size + at; };
      kPack ? TransposeSquare(in_blocked, in_plain) : TransposeSquare(in_plain, in_blocked);
    }
  }
}

}  // namespace

constinit const FilterLoops kFilterLoops{Reorder<true>, Reorder<false>};

}  // namespace oneflow::cpu::ONEFLOW_ISA
