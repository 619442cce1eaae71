#include <algorithm>

#include "oneflow/backends/cpu/loops.h"

namespace oneflow::cpu::ONEFLOW_ISA {
namespace {

template <class T>
void Moments(T* __restrict sums, T* __restrict products, const T* a, const T* a0, const T* b,
             const T* b0, int64_t count, int64_t period) {
  for (; count > 0; count -= period, a += period, b += period) {
    const int64_t lanes = std::min(count, period);
    for (int64_t i = 0; i < lanes; ++i) {
      sums[i] += a[i] - a0[i];
      products[i] += (a[i] - a0[i]) * (b[i] - b0[i]);
    }
  }
}

template <class T>
void Affine(T* out, const T* x, const T* x0, const T* scale, const T* shift, const T* g,
            const T* g_scale, int64_t count, int64_t period) {
  for (int64_t at = 0; at < count; at += period) {
    const int64_t lanes = std::min(count - at, period);
    // `out` may be `x` or `g`, but overlaps nothing in any other way.
#if !defined(__clang__)
#pragma GCC ivdep
#endif
    for (int64_t i = 0; i < lanes; ++i) {
      const T value = (x[at + i] - x0[i]) * scale[i] + shift[i];
      out[at + i] = g ? value + g[at + i] * g_scale[i] : value;
    }
  }
}

}  // namespace

constinit const LaneLoops kLaneLoops{{Moments<float>, Affine<float>},
                                     {Moments<double>, Affine<double>}};

}  // namespace oneflow::cpu::ONEFLOW_ISA
