#pragma once

#include "oneflow/backends/cpu/loops.h"

namespace oneflow::cpu {

// A run of one parameter's elements. ops/optimizer.schema gives the order of each optimizer's
// state and hyper-parameters.
template <class T>
struct UpdateRun {
  T* param;
  const T* grad;
  std::array<T*, 3> state;  // Null where the options need none.
  int64_t count;

  std::array<double, 6> hyper;
  double step;  // From 1, or 0 if steps are not counted.
  bool maximize;
  bool variant;  // See UpdateAttrs.
};

// The sums of squares of a parameter and of the direction of its step.
struct LambNorms {
  double param = 0, direction = 0;
};

template <class T>
struct UpdateLoopsOf {
  using Loop = void (*)(const UpdateRun<T>&);
  Loop sgd, adam, rmsprop, adagrad, adadelta;
  // LAMB scales its step by norms of the whole parameter, so it takes two passes. The first
  // updates the state, and the second the parameter.
  LambNorms (*lamb_measure)(const UpdateRun<T>&);
  void (*lamb_move)(const UpdateRun<T>&, double trust);
};
using UpdateLoops = ByFloatType<UpdateLoopsOf>;
ONEFLOW_DECLARE_LOOPS(UpdateLoops)

}  // namespace oneflow::cpu
