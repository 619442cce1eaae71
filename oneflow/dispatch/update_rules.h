#pragma once

#include <array>
#include <cmath>

// What each optimizer does to one element, for every back end. A rule is made for one parameter and
// step. `rule(grad, param, state)` changes the state that the options have, and returns the new
// parameter. ops/optimizer.schema gives the order of each one's state and hyper-parameters.
namespace oneflow::update {

// Constexpr, so that a device can call it. Inlined, so that no instruction set gets another's copy.
#define ONEFLOW_RULE [[gnu::always_inline]] constexpr

inline constexpr int kMostStates = 3;
inline constexpr int kMostHyper = 6;

struct Options {
  std::array<double, kMostHyper> hyper;
  std::array<bool, kMostStates> has_state;
  double step;  // From 1, or 0 if steps are not counted.
  bool maximize;
  bool variant;  // See UpdateAttrs.
  double trust;  // LAMB's factor of the rate, and otherwise 1.
};

// What is descended: the gradient, negated to maximize, plus L2 decay.
template <class T>
class Slope {
 public:
  ONEFLOW_RULE Slope(const Options& options, double decay)
      : sign_(options.maximize ? -1 : 1), decay_(static_cast<T>(decay)) {}

  // Without decay the parameter is left out altogether, since 0 * inf would poison the gradient.
  ONEFLOW_RULE T operator()(T grad, T param) const {
    return decay_ != 0 ? sign_ * grad + decay_ * param : sign_ * grad;
  }

 private:
  T sign_, decay_;
};

template <class T>
class Sgd {
 public:
  ONEFLOW_RULE explicit Sgd(const Options& options)
      : slope_(options, options.hyper[3]),
        lr_(static_cast<T>(options.hyper[0])),
        keep_(static_cast<T>(options.hyper[1])),
        share_(static_cast<T>(options.step == 1 ? 1 : 1 - options.hyper[2])),
        has_momentum_(options.has_state[0]),
        nesterov_(options.variant) {}

  ONEFLOW_RULE T operator()(T grad, T param, auto&& state) const {
    T direction = slope_(grad, param);
    if (has_momentum_) {
      const T velocity = state[0] = keep_ * state[0] + share_ * direction;
      direction = nesterov_ ? direction + keep_ * velocity : velocity;
    }
    return param - lr_ * direction;
  }

 private:
  Slope<T> slope_;
  T lr_, keep_, share_;
  bool has_momentum_, nesterov_;
};

template <class T>
class RmsProp {
 public:
  ONEFLOW_RULE explicit RmsProp(const Options& options)
      : slope_(options, options.hyper[3]),
        lr_(static_cast<T>(options.hyper[0])),
        alpha_(static_cast<T>(options.hyper[1])),
        share_(static_cast<T>(1 - options.hyper[1])),
        eps_(static_cast<T>(options.hyper[2])),
        keep_(static_cast<T>(options.hyper[4])),
        has_momentum_(options.has_state[kMomentum]),
        centered_(options.has_state[kMean]) {}

  ONEFLOW_RULE T operator()(T grad, T param, auto&& state) const {
    T direction = slope_(grad, param);
    T spread = state[kSquare] = alpha_ * state[kSquare] + share_ * direction * direction;
    if (centered_) {
      const T center = state[kMean] += share_ * (direction - state[kMean]);
      spread -= center * center;
    }
    direction /= std::sqrt(spread) + eps_;
    if (has_momentum_) direction = state[kMomentum] = keep_ * state[kMomentum] + direction;
    return param - lr_ * direction;
  }

 private:
  static constexpr int kSquare = 0, kMomentum = 1, kMean = 2;

  Slope<T> slope_;
  T lr_, alpha_, share_, eps_, keep_;
  bool has_momentum_, centered_;
};

template <class T>
class Adagrad {
 public:
  ONEFLOW_RULE explicit Adagrad(const Options& options)
      : slope_(options, options.hyper[3]),
        lr_(static_cast<T>(options.hyper[0] / (1 + (options.step - 1) * options.hyper[1]))),
        eps_(static_cast<T>(options.hyper[2])) {}

  ONEFLOW_RULE T operator()(T grad, T param, auto&& state) const {
    const T direction = slope_(grad, param);
    const T sum = state[0] += direction * direction;
    return param - lr_ * direction / (std::sqrt(sum) + eps_);
  }

 private:
  Slope<T> slope_;
  T lr_, eps_;
};

template <class T>
class Adadelta {
 public:
  ONEFLOW_RULE explicit Adadelta(const Options& options)
      : slope_(options, options.hyper[3]),
        lr_(static_cast<T>(options.hyper[0])),
        rho_(static_cast<T>(options.hyper[1])),
        share_(static_cast<T>(1 - options.hyper[1])),
        eps_(static_cast<T>(options.hyper[2])) {}

  ONEFLOW_RULE T operator()(T grad, T param, auto&& state) const {
    const T direction = slope_(grad, param);
    const T square = state[kSquare] = rho_ * state[kSquare] + share_ * direction * direction;
    const T delta = std::sqrt(state[kMoved] + eps_) / std::sqrt(square + eps_) * direction;
    state[kMoved] = rho_ * state[kMoved] + share_ * delta * delta;
    return param - lr_ * delta;
  }

 private:
  static constexpr int kSquare = 0, kMoved = 1;

  Slope<T> slope_;
  T lr_, rho_, share_, eps_;
};

// The running means that Adam and LAMB share. As a rule, it returns the new Direction.
template <class T>
class Moments {
 public:
  ONEFLOW_RULE explicit Moments(const Options& options)
      : slope_(options, options.variant ? 0 : options.hyper[4]),
        mean_share_(static_cast<T>(1 - options.hyper[1])),
        beta2_(static_cast<T>(options.hyper[2])),
        variance_share_(static_cast<T>(1 - options.hyper[2])),
        eps_(static_cast<T>(options.hyper[3])),
        mean_scale_(static_cast<T>(1 / Correction(options, options.hyper[1]))),
        root_scale_(static_cast<T>(1 / std::sqrt(Correction(options, options.hyper[2])))),
        keeps_largest_(options.has_state[kLargest]) {}

  ONEFLOW_RULE T operator()(T grad, T param, auto&& state) const {
    const T slope = slope_(grad, param);
    const T mean = state[kMean] += mean_share_ * (slope - state[kMean]);
    T spread = state[kVariance] = beta2_ * state[kVariance] + variance_share_ * slope * slope;
    if (keeps_largest_) {
      const T largest = state[kLargest];
      spread = state[kLargest] = largest > spread ? largest : spread;
    }
    return Ratio(mean, spread);
  }
  ONEFLOW_RULE T Direction(auto&& state) const {
    T spread = state[kVariance];
    if (keeps_largest_) spread = state[kLargest];
    return Ratio(state[kMean], spread);
  }

 private:
  static constexpr int kMean = 0, kVariance = 1, kLargest = 2;

  ONEFLOW_RULE static double Correction(const Options& options, double beta) {
    return options.hyper[5] != 0 ? 1 - std::pow(beta, options.step) : 1;
  }
  ONEFLOW_RULE T Ratio(T mean, T spread) const {
    return mean_scale_ * mean / (std::sqrt(spread) * root_scale_ + eps_);
  }

  Slope<T> slope_;
  T mean_share_, beta2_, variance_share_, eps_, mean_scale_, root_scale_;
  bool keeps_largest_;
};

// A step along the direction of the moments, with decoupled weight decay if that is asked for.
template <class T, bool kAdvances>
class MomentStep {
 public:
  ONEFLOW_RULE explicit MomentStep(const Options& options)
      : moments_(options),
        lr_(static_cast<T>(options.hyper[0] * options.trust)),
        shrink_(static_cast<T>(
            options.variant ? 1 - options.hyper[0] * options.trust * options.hyper[4] : 1)) {}

  ONEFLOW_RULE T operator()(T grad, T param, auto&& state) const {
    return shrink_ * param -
           lr_ * (kAdvances ? moments_(grad, param, state) : moments_.Direction(state));
  }

 private:
  Moments<T> moments_;
  T lr_, shrink_;
};

template <class T>
using Adam = MomentStep<T, true>;
// LAMB's second pass. The first runs Moments, and sums the squares that give the trust.
template <class T>
using LambMove = MomentStep<T, false>;

template <class T>
ONEFLOW_RULE T LambTrust(T param_squares, T direction_squares) {
  return param_squares > 0 && direction_squares > 0 ? std::sqrt(param_squares / direction_squares)
                                                    : 1;
}

#undef ONEFLOW_RULE

}  // namespace oneflow::update
