#pragma once

#include <cmath>
#include <numbers>

#include "oneflow/dispatch/special_attrs.h"

#if defined(__CUDACC__)
#define ONEFLOW_ANYWHERE __host__ __device__ inline
#else
#define ONEFLOW_ANYWHERE inline
#endif

// The functions that loop or branch too much to be pointwise functors, on one double at a time.
// Both back ends run this code. Every loop ends within some thousand steps, whatever the input.
namespace oneflow::special {

inline constexpr double kPi = std::numbers::pi;
inline constexpr double kEpsilon = 0x1p-53;
// From this shape on, the cube root of a gamma variable is taken to be normal.
inline constexpr double kHugeShape = 1e7;
inline constexpr int kMostTerms = 40000;

// The Bernoulli number of index 2 k + 2.
ONEFLOW_ANYWHERE double Bernoulli(int k) {
  const double numbers[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                            5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
  return numbers[k];
}
inline constexpr int kBernoulliNumbers = 8;

// Reflects to x > 0, climbs to x >= 10, and sums the asymptotic series there.
ONEFLOW_ANYWHERE double Digamma(double x) {
  if (x == 0) return -1 / x;
  double sum = 0;
  if (x < 0) {
    if (x == std::floor(x)) return NAN;
    sum = -kPi / std::tan(kPi * (x - std::rint(x)));
    x = 1 - x;
  }
  while (x < 10) sum -= 1 / x++;
  double series = 0;
  for (int k = kBernoulliNumbers - 1; k >= 0; --k)
    series = (series + Bernoulli(k) / (2 * k + 2)) / (x * x);
  return sum + std::log(x) - 0.5 / x - series;
}

// For s > 1 and q > 0: twelve terms, then Euler and Maclaurin's formula for the rest.
ONEFLOW_ANYWHERE double PositiveZeta(double s, double q) {
  double sum = 0;
  for (int k = 0; k < 12; ++k) sum += std::pow(q + k, -s);
  const double w = q + 12;
  const double first = std::pow(w, -s);
  sum += std::pow(w, 1 - s) / (s - 1) + first / 2;
  double factor = first * s / (2 * w);
  for (int k = 0; k < kBernoulliNumbers && first > 0; ++k) {
    sum += Bernoulli(k) * factor;
    factor *= (s + 2 * k + 1) * (s + 2 * k + 2) / ((2 * k + 3) * (2 * k + 4) * w * w);
  }
  return sum;
}

ONEFLOW_ANYWHERE double Zeta(double s, double q) {
  if (!(s > 1)) return s == 1 ? INFINITY : NAN;
  if (!(q <= 0)) return PositiveZeta(s, q);
  const double above = q - std::floor(q);
  if (!(above > 0)) return INFINITY;
  if (s != std::floor(s)) return NAN;
  const double below = PositiveZeta(s, 1 - above) - PositiveZeta(s, 1 - q);
  return PositiveZeta(s, above) + (std::fmod(s, 2.0) == 0 ? below : -below);
}

ONEFLOW_ANYWHERE double Polygamma(double x, double order) {
  if (order == 0) return Digamma(x);
  return (std::fmod(order, 2.0) == 0 ? -1 : 1) * std::tgamma(order + 1) * Zeta(order + 1, x);
}

// exp(-|x|) times the modified Bessel function of order 0 or 1.
ONEFLOW_ANYWHERE double ScaledBessel(double x, int order) {
  const double size = std::abs(x);
  const bool is_near = size < 25;
  double sum = 1;
  double term = 1;
  for (int k = 1; k < 60 && std::abs(term) > kEpsilon * sum; ++k) {
    term *= is_near ? size * size / (4 * k * (k + order))
                    : ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * size);
    sum += term;
  }
  sum *= is_near ? std::exp(-size) * (order == 0 ? 1 : size / 2) : 1 / std::sqrt(2 * kPi * size);
  return order == 0 ? sum : std::copysign(sum, x);
}

ONEFLOW_ANYWHERE double ScaledErfc(double x) {
  if (x < 12) return std::exp(x * x) * std::erfc(x);
  double sum = 1;
  for (int k = 14; k > 0; --k) sum = 1 - sum * (2 * k - 1) / (2 * x * x);
  return sum * std::numbers::inv_sqrtpi / x;
}

ONEFLOW_ANYWHERE double LogNormalCdf(double x) {
  const double t = x / std::numbers::sqrt2;
  return x < -1 ? std::log(ScaledErfc(-t) / 2) - t * t : std::log1p(-std::erfc(t) / 2);
}

// Newton's method on the logarithm, which is concave, so that it converges from the left.
ONEFLOW_ANYWHERE double NormalQuantile(double p) {
  if (p == 0.5) return 0;
  const double target = std::log(p < 0.5 ? p : 1 - p);
  double x = -std::sqrt(-2 * target);
  for (int i = 0; i < 7 && x > -HUGE_VAL; ++i)
    x -= (LogNormalCdf(x) - target) * std::sqrt(kPi / 2) * ScaledErfc(-x / std::numbers::sqrt2);
  return p < 0.5 ? x : -x;
}

// The lower incomplete gamma function over x^a e^-x / a. It converges well for x < a + 1.
ONEFLOW_ANYWHERE double GammaSeries(double a, double x) {
  double sum = 1;
  double term = 1;
  for (int n = 1; n < kMostTerms && term > kEpsilon * sum; ++n) sum += term *= x / (a + n);
  return sum;
}

// The upper one over x^a e^-x, as a continued fraction by Lentz's method, for x >= a + 1.
ONEFLOW_ANYWHERE double GammaFraction(double a, double x) {
  double b = x + 1 - a;
  double c = HUGE_VAL;
  double d = 1 / b;
  double value = d;
  for (int n = 1; n < kMostTerms; ++n) {
    b += 2;
    d = 1 / (b + n * (a - n) * d);
    c = b + n * (a - n) / c;
    value *= c * d;
    if (!(std::abs(c * d - 1) > 2 * kEpsilon)) break;
  }
  return value;
}

ONEFLOW_ANYWHERE double RegularizedGamma(double a, double x, bool upper) {
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || a == HUGE_VAL))) return NAN;
  if (a == 0 || x == HUGE_VAL) return upper ? 0 : 1;
  if (x == 0 || a == HUGE_VAL) return upper ? 1 : 0;
  if (a > kHugeShape) {
    const double z = (std::cbrt(x / a) - 1 + 1 / (9 * a)) * 3 * std::sqrt(a / 2);
    return std::erfc(upper ? z : -z) / 2;
  }
  const double scale = std::exp(a * std::log(x) - x - std::lgamma(a));
  const bool is_left = x < a + 1;
  const double tail = scale * (is_left ? GammaSeries(a, x) / a : GammaFraction(a, x));
  return is_left == upper ? 1 - tail : tail;
}

// How the sample x moves with the shape a while its quantile stays: -(dP/da) / (dP/dx). Only the
// slowly varying factor of P is differentiated by differences.
ONEFLOW_ANYWHERE double GammaSampleSlope(double a, double x) {
  if (!(a > 0 && x > 0)) return a >= 0 && x >= 0 ? 0 : NAN;
  if (a > kHugeShape) return (1 + x / a) / 2;
  const double h = 1e-5 * std::sqrt(a + 1);
  if (x < a + 1) {
    const double slope = (GammaSeries(a + h, x) - GammaSeries(a - h, x)) / (2 * h);
    return -x / a * (GammaSeries(a, x) * (std::log(x) - Digamma(a + 1)) + slope);
  }
  const double slope = (GammaFraction(a + h, x) - GammaFraction(a - h, x)) / (2 * h);
  return x * (GammaFraction(a, x) * (std::log(x) - Digamma(a)) + slope);
}

// The draws for one element: SplitMix64, seeded by a uniform value from the generator.
class Sampler {
 public:
  ONEFLOW_ANYWHERE explicit Sampler(double seed)
      : state_(seed >= 0 && seed < 1 ? static_cast<uint64_t>(seed * 0x1p53) : 0) {}

  // Marsaglia and Tsang's method. A shape below 1 is raised by 1, and the sample scaled back.
  ONEFLOW_ANYWHERE double Gamma(double shape) {
    if (!(shape > 0 && shape < HUGE_VAL)) return shape >= 0 ? shape : NAN;
    const double scale = shape < 1 ? std::pow(Uniform(), 1 / shape) : 1;
    const double d = shape + (shape < 1 ? 1 : 0) - 1.0 / 3;
    double cube = 1;
    for (int attempt = 0; attempt < 100; ++attempt) {
      const double radius = std::sqrt(-2 * std::log(Uniform()));
      const double normal = radius * std::cos(2 * kPi * Uniform());
      const double root = 1 + normal / (3 * std::sqrt(d));
      if (root <= 0) continue;
      cube = root * root * root;
      if (std::log(Uniform()) < normal * normal / 2 + d * (1 - cube + std::log(cube))) break;
    }
    return scale * d * cube;
  }

  // The median of `count` uniform values is a beta variable, and settles half of the trials.
  ONEFLOW_ANYWHERE double Binomial(double count, double p) {
    if (!(count < HUGE_VAL) || std::isnan(p)) return NAN;
    double hits = 0;
    while (count > kFew) {
      const double rank = std::floor((count + 1) / 2);
      const double left = Gamma(rank);
      const double median = left / (left + Gamma(count + 1 - rank));
      hits += median < p ? rank : 0;
      count = median < p ? count - rank : rank - 1;
      p = median < p ? (p - median) / (1 - median) : p / median;
    }
    for (int trial = 1; trial <= count; ++trial) hits += Uniform() < p ? 1 : 0;
    return hits;
  }

  // Counts the arrivals before the time `rate`, skipping most of them by one gamma variable.
  ONEFLOW_ANYWHERE double Poisson(double rate) {
    if (!(rate < HUGE_VAL)) return rate;
    double arrivals = 0;
    while (rate > kFew) {
      const double skipped = std::floor(0.875 * rate);
      const double time = Gamma(skipped);
      if (time >= rate) return arrivals + Binomial(skipped - 1, rate / time);
      arrivals += skipped;
      rate -= time;
    }
    while ((rate += std::log(Uniform())) > 0) ++arrivals;
    return arrivals;
  }

 private:
  static constexpr double kFew = 16;

  // In (0, 1).
  ONEFLOW_ANYWHERE double Uniform() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (static_cast<double>((bits ^ bits >> 31) >> 12) + 0.5) * 0x1p-52;
  }

  uint64_t state_;
};

ONEFLOW_ANYWHERE double Evaluate(Function function, double a, double b, double c) {
  switch (function) {
    case Function::kLogGamma:
      return std::lgamma(a);
    case Function::kPolygamma:
      return Polygamma(a, b);
    case Function::kZeta:
      return Zeta(a, b);
    case Function::kScaledBessel0:
      return ScaledBessel(a, 0);
    case Function::kScaledBessel1:
      return ScaledBessel(a, 1);
    case Function::kScaledErfc:
      return ScaledErfc(a);
    case Function::kLogNormalCdf:
      return LogNormalCdf(a);
    case Function::kNormalQuantile:
      return NormalQuantile(a);
    case Function::kLowerGamma:
      return RegularizedGamma(a, b, false);
    case Function::kUpperGamma:
      return RegularizedGamma(a, b, true);
    case Function::kGammaSampleSlope:
      return GammaSampleSlope(a, b);
    case Function::kGammaSample:
      return Sampler(b).Gamma(a);
    case Function::kPoissonSample:
      return Sampler(b).Poisson(a);
    case Function::kBinomialSample:
      return Sampler(c).Binomial(a, b);
  }
  return NAN;
}

}  // namespace oneflow::special

#undef ONEFLOW_ANYWHERE
