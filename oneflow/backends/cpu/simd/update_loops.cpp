#include "oneflow/backends/cpu/update_loops.h"

#include <cmath>

namespace oneflow::cpu::ONEFLOW_ISA {
namespace {

// What is descended: the gradient, negated to maximize, plus L2 decay.
template <class T>
class Slope {
 public:
  Slope(const UpdateRun<T>& run, double decay)
      : sign_(run.maximize ? -1 : 1), decay_(static_cast<T>(decay)) {}

  // Without decay the parameter is left out altogether, since 0 * inf would poison the gradient.
  T operator()(T grad, T param) const {
    return decay_ != 0 ? sign_ * grad + decay_ * param : sign_ * grad;
  }

 private:
  T sign_, decay_;
};

// Sets each element of the parameter to `next(i, gradient, parameter)`. No element depends on
// another, which the compiler cannot prove for so many arrays.
template <class T>
[[gnu::always_inline]] inline void Move(const UpdateRun<T>& run, const auto next) {
  T* const param = run.param;
  const T* const grad = run.grad;
  const int64_t count = run.count;
#pragma GCC ivdep
  for (int64_t i = 0; i < count; ++i) param[i] = next(i, grad[i], param[i]);
}

template <class T>
void Sgd(const UpdateRun<T>& run) {
  const auto lr = static_cast<T>(run.hyper[0]);
  const auto keep = static_cast<T>(run.hyper[1]);
  const auto share = static_cast<T>(run.step == 1 ? 1 : 1 - run.hyper[2]);
  const Slope slope(run, run.hyper[3]);
  const bool nesterov = run.variant;
  T* const momentum = run.state[0];
  Move(run, [=](int64_t i, T grad, T param) {
    T direction = slope(grad, param);
    if (momentum) {
      const T velocity = momentum[i] = keep * momentum[i] + share * direction;
      direction = nesterov ? direction + keep * velocity : velocity;
    }
    return param - lr * direction;
  });
}

template <class T>
void RmsProp(const UpdateRun<T>& run) {
  const auto lr = static_cast<T>(run.hyper[0]);
  const auto alpha = static_cast<T>(run.hyper[1]);
  const auto share = static_cast<T>(1 - run.hyper[1]);
  const auto eps = static_cast<T>(run.hyper[2]);
  const Slope slope(run, run.hyper[3]);
  const auto keep = static_cast<T>(run.hyper[4]);
  T* const square = run.state[0];
  T* const momentum = run.state[1];
  T* const mean = run.state[2];
  Move(run, [=](int64_t i, T grad, T param) {
    T direction = slope(grad, param);
    T spread = square[i] = alpha * square[i] + share * direction * direction;
    if (mean) {
      const T center = mean[i] += share * (direction - mean[i]);
      spread -= center * center;
    }
    direction /= std::sqrt(spread) + eps;
    if (momentum) direction = momentum[i] = keep * momentum[i] + direction;
    return param - lr * direction;
  });
}

template <class T>
void Adagrad(const UpdateRun<T>& run) {
  const auto lr = static_cast<T>(run.hyper[0] / (1 + (run.step - 1) * run.hyper[1]));
  const auto eps = static_cast<T>(run.hyper[2]);
  const Slope slope(run, run.hyper[3]);
  T* const sum = run.state[0];
  Move(run, [=](int64_t i, T grad, T param) {
    const T direction = slope(grad, param);
    sum[i] += direction * direction;
    return param - lr * direction / (std::sqrt(sum[i]) + eps);
  });
}

template <class T>
void Adadelta(const UpdateRun<T>& run) {
  const auto lr = static_cast<T>(run.hyper[0]);
  const auto rho = static_cast<T>(run.hyper[1]);
  const auto share = static_cast<T>(1 - run.hyper[1]);
  const auto eps = static_cast<T>(run.hyper[2]);
  const Slope slope(run, run.hyper[3]);
  T* const square = run.state[0];
  T* const moved = run.state[1];
  Move(run, [=](int64_t i, T grad, T param) {
    const T direction = slope(grad, param);
    square[i] = rho * square[i] + share * direction * direction;
    const T delta = std::sqrt(moved[i] + eps) / std::sqrt(square[i] + eps) * direction;
    moved[i] = rho * moved[i] + share * delta * delta;
    return param - lr * delta;
  });
}

// The running means that Adam and LAMB share.
template <class T>
class Moments {
 public:
  explicit Moments(const UpdateRun<T>& run)
      : mean_(run.state[0]),
        variance_(run.state[1]),
        largest_(run.state[2]),
        slope_(run, run.variant ? 0 : run.hyper[4]),
        mean_share_(static_cast<T>(1 - run.hyper[1])),
        beta2_(static_cast<T>(run.hyper[2])),
        variance_share_(static_cast<T>(1 - run.hyper[2])),
        eps_(static_cast<T>(run.hyper[3])),
        mean_scale_(static_cast<T>(1 / Correction(run, run.hyper[1]))),
        root_scale_(static_cast<T>(1 / std::sqrt(Correction(run, run.hyper[2])))) {}

  // Takes in a gradient, and returns the new Direction(i).
  T Advance(int64_t i, T grad, T param) const {
    const T slope = slope_(grad, param);
    const T mean = mean_[i] += mean_share_ * (slope - mean_[i]);
    T spread = variance_[i] = beta2_ * variance_[i] + variance_share_ * slope * slope;
    if (largest_) spread = largest_[i] = largest_[i] > spread ? largest_[i] : spread;
    return Ratio(mean, spread);
  }
  T Direction(int64_t i) const { return Ratio(mean_[i], (largest_ ? largest_ : variance_)[i]); }

 private:
  static double Correction(const UpdateRun<T>& run, double beta) {
    return run.hyper[5] != 0 ? 1 - std::pow(beta, run.step) : 1;
  }
  T Ratio(T mean, T spread) const {
    return mean_scale_ * mean / (std::sqrt(spread) * root_scale_ + eps_);
  }

  T *mean_, *variance_, *largest_;
  Slope<T> slope_;
  T mean_share_, beta2_, variance_share_, eps_, mean_scale_, root_scale_;
};

// What decoupled weight decay multiplies the parameter by.
template <class T>
double Shrink(const UpdateRun<T>& run, double rate) {
  return run.variant ? 1 - rate * run.hyper[4] : 1;
}

template <class T>
void Adam(const UpdateRun<T>& run) {
  const auto lr = static_cast<T>(run.hyper[0]);
  const auto shrink = static_cast<T>(Shrink(run, run.hyper[0]));
  const Moments moments(run);
  Move(run, [=](int64_t i, T grad, T param) {
    return shrink * param - lr * moments.Advance(i, grad, param);
  });
}

template <class T>
LambNorms LambMeasure(const UpdateRun<T>& run) {
  // A sum for each lane keeps the loop free of an order, so that it is vectorised.
  constexpr int64_t kLanes = 64;
  std::array<double, kLanes> params{};
  std::array<double, kLanes> directions{};
  const Moments moments(run);
  const T* const param = run.param;
  const T* const grad = run.grad;
  for (int64_t at = 0; at < run.count; at += kLanes) {
    const int64_t lanes = run.count - at < kLanes ? run.count - at : kLanes;
#pragma GCC ivdep
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const int64_t i = at + lane;
      const double value = param[i];
      const double direction = moments.Advance(i, grad[i], param[i]);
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
void LambMove(const UpdateRun<T>& run, double trust) {
  const auto lr = static_cast<T>(run.hyper[0] * trust);
  const auto shrink = static_cast<T>(Shrink(run, run.hyper[0] * trust));
  const Moments moments(run);
  Move(run, [=](int64_t i, T, T param) { return shrink * param - lr * moments.Direction(i); });
}

template <class T>
constexpr UpdateLoopsOf<T> kLoops{Sgd<T>,      Adam<T>,        RmsProp<T>, Adagrad<T>,
                                  Adadelta<T>, LambMeasure<T>, LambMove<T>};

}  // namespace

constinit const UpdateLoops kUpdateLoops{kLoops<float>, kLoops<double>};

}  // namespace oneflow::cpu::ONEFLOW_ISA
