#include "oneflow/backends/cpu/update_loops.h"

namespace oneflow::cpu::ONEFLOW_ISA {
namespace {

// One element of each array of state.
template <class T>
struct StateAt {
  T& operator[](int which) const { return arrays[which][index]; }

  const std::array<T*, update::kMostStates>& arrays;
  int64_t index;
};

// No element depends on another, which the compiler cannot prove for so many arrays.
template <class T, class Rule>
void Move(const UpdateRun<T>& run) {
  const Rule rule(run.options);
  const auto state = run.state;
  T* const param = run.param;
  const T* const grad = run.grad;
  const int64_t count = run.count;
#pragma GCC ivdep
  for (int64_t i = 0; i < count; ++i) param[i] = rule(grad[i], param[i], StateAt<T>{state, i});
}

template <class T>
LambNorms LambMeasure(const UpdateRun<T>& run) {
  // A sum for each lane keeps the loop free of an order, so that it is vectorised.
  constexpr int64_t kLanes = 64;
  std::array<double, kLanes> params{};
  std::array<double, kLanes> directions{};
  const update::Moments<T> moments(run.options);
  const auto state = run.state;
  const T* const param = run.param;
  const T* const grad = run.grad;
  for (int64_t at = 0; at < run.count; at += kLanes) {
    const int64_t lanes = run.count - at < kLanes ? run.count - at : kLanes;
#pragma GCC ivdep
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const int64_t i = at + lane;
      const double value = param[i];
      const double direction = moments(grad[i], param[i], StateAt<T>{state, i});
      params[lane] += value * value;
      directions[lane] += direction * direction;
    }
  }
  LambNorms norms;
  for (const double sum : params) norms.param += sum;
  for (const double sum : directions) norms.direction += sum;
  return norms;
}

template <class T>
constexpr UpdateLoopsOf<T> kLoops{Move<T, update::Sgd<T>>,      Move<T, update::Adam<T>>,
                                  Move<T, update::RmsProp<T>>,  Move<T, update::Adagrad<T>>,
                                  Move<T, update::Adadelta<T>>, LambMeasure<T>,
                                  Move<T, update::LambMove<T>>};

}  // namespace

constinit const UpdateLoops kUpdateLoops{kLoops<float>, kLoops<double>};

}  // namespace oneflow::cpu::ONEFLOW_ISA
