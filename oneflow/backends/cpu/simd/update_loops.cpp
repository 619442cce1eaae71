#include <cmath>

#include "oneflow/backends/cpu/loops.h"

namespace oneflow::cpu::ONEFLOW_ISA {
namespace {

// Without decay the parameter is left out altogether, since 0 * inf would poison the gradient.
template <class T>
T Direction(T grad, T param, T sign, T decay) {
  return decay != 0 ? sign * grad + decay * param : sign * grad;
}

template <class T>
void Sgd(T* param, const T* grad, T* momentum, const SgdStep& step, int64_t count) {
  const auto lr = static_cast<T>(step.lr);
  const auto keep = static_cast<T>(step.momentum);
  const auto share = static_cast<T>(step.grad_share);
  const auto decay = static_cast<T>(step.weight_decay);
  const auto sign = static_cast<T>(step.grad_sign);
  const bool nesterov = step.nesterov;
  for (int64_t i = 0; i < count; ++i) {
    T direction = Direction(grad[i], param[i], sign, decay);
    if (momentum) {
      const T velocity = keep * momentum[i] + share * direction;
      momentum[i] = velocity;
      direction = nesterov ? direction + keep * velocity : velocity;
    }
    param[i] -= lr * direction;
  }
}

template <class T>
void Adam(T* __restrict param, const T* __restrict grad, T* __restrict mean, T* __restrict variance,
          T* __restrict largest, const AdamStep& step, int64_t count) {
  const auto step_size = static_cast<T>(step.step_size);
  const auto mean_share = static_cast<T>(1 - step.beta1);
  const auto beta2 = static_cast<T>(step.beta2);
  const auto variance_share = static_cast<T>(1 - step.beta2);
  const auto eps = static_cast<T>(step.eps);
  const auto variance_scale = static_cast<T>(step.variance_scale);
  const auto decay = static_cast<T>(step.weight_decay);
  const auto shrink = static_cast<T>(step.shrink);
  const auto sign = static_cast<T>(step.grad_sign);
  for (int64_t i = 0; i < count; ++i) {
    const T direction = Direction(grad[i], param[i], sign, decay);
    mean[i] += mean_share * (direction - mean[i]);
    T spread = variance[i] = beta2 * variance[i] + variance_share * direction * direction;
    if (largest) spread = largest[i] = largest[i] > spread ? largest[i] : spread;
    param[i] = shrink * param[i] - step_size * mean[i] / (std::sqrt(spread) * variance_scale + eps);
  }
}

}  // namespace

constinit const UpdateLoops kUpdateLoops{{Sgd<float>, Adam<float>}, {Sgd<double>, Adam<double>}};

}  // namespace oneflow::cpu::ONEFLOW_ISA
