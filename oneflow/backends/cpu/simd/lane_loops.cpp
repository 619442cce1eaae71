#include <algorithm>

#include "oneflow/backends/cpu/loops.h"
#include "oneflow/backends/cpu/simd/vector_math.h"

// The loops take one vector of lanes through several periods, and so keep its values in registers.
namespace oneflow::cpu::ONEFLOW_ISA {
namespace {

constexpr int kPeriods = 4;

// Calls `body<periods>(offset, lane, lanes)` for vectors that cover the data.
template <class T>
[[gnu::always_inline]] inline void ForEachVector(int64_t count, int64_t period, const auto& body) {
  constexpr int64_t kLanes = Vector<T>::kLanes;
  int64_t at = 0;
  for (; at + kPeriods * period <= count; at += kPeriods * period) {
    int64_t lane = 0;
    for (; lane + kLanes <= period; lane += kLanes)
      body.template operator()<kPeriods>(at + lane, lane, kLanes);
    if (lane < period) body.template operator()<kPeriods>(at + lane, lane, period - lane);
  }
  for (; at < count; at += period) {
    const int64_t lanes = std::min(count - at, period);
    for (int64_t lane = 0; lane < lanes; lane += kLanes)
      body.template operator()<1>(at + lane, lane, lanes - lane);
  }
}

template <class T>
[[gnu::flatten]] void Moments(T* sums, T* products, const T* a, const T* a0, const T* b,
                              const T* b0, int64_t count, int64_t period) {
  using V = Vector<T>;
  ForEachVector<T>(count, period, [=]<int kCount>(int64_t at, int64_t lane, int64_t lanes) {
    const auto load = [=](const T* from) { return V::Load(from, lanes, 0); };
    const V a_centre = load(a0 + lane);
    const V b_centre = load(b0 + lane);
    V sum = load(sums + lane);
    V product = load(products + lane);
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) {
      const V centred = load(a + at + i * period) - a_centre;
      sum = sum + centred;
      product = product + centred * (load(b + at + i * period) - b_centre);
    }
    sum.Store(sums + lane, lanes);
    product.Store(products + lane, lanes);
  });
}

// `out` may be `x` or `g`, but overlaps nothing in any other way.
template <class T>
[[gnu::flatten]] void Affine(T* out, const T* x, const T* x0, const T* scale, const T* shift,
                             const T* g, const T* g_scale, int64_t count, int64_t period) {
  using V = Vector<T>;
  ForEachVector<T>(count, period, [=]<int kCount>(int64_t at, int64_t lane, int64_t lanes) {
    const auto load = [=](const T* from) { return V::Load(from, lanes, 0); };
    const V centre = load(x0 + lane);
    const V factor = load(scale + lane);
    const V offset = load(shift + lane);
    const V g_factor = g ? load(g_scale + lane) : V(0);
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) {
      const int64_t place = at + i * period;
      const V value = (load(x + place) - centre) * factor + offset;
      (g ? value + load(g + place) * g_factor : value).Store(out + place, lanes);
    }
  });
}

}  // namespace

constinit const LaneLoops kLaneLoops{{Moments<float>, Affine<float>},
                                     {Moments<double>, Affine<double>}};

}  // namespace oneflow::cpu::ONEFLOW_ISA
