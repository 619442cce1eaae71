#pragma once

#include "oneflow/backends/cpu/loops.h"
#include "oneflow/dispatch/update_rules.h"

namespace oneflow::cpu {

// A run of one parameter's elements.
template <class T>
struct UpdateRun {
  T* param;
  const T* grad;
  std::array<T*, update::kMostStates> state;  // Null where the options need none.
  int64_t count;
  update::Options options;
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
  Loop lamb_move;
};
using UpdateLoops = ByFloatType<UpdateLoopsOf>;
ONEFLOW_DECLARE_LOOPS(UpdateLoops)

}  // namespace oneflow::cpu
