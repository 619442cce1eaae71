#include <cmath>
#include <numbers>

#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/distributions.api.h"
#include "oneflow/ops/global.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/random.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/special.h"

namespace oneflow::ops {
namespace {

using special::Function;

Tensor Uniforms(const Tensor& like, Generator* generator) {
  return Rand(like.shape(), generator, {DType::kFloat64, like.device()});
}

// Raises samples that underflow to the least normal number, so that their logarithm is finite.
Tensor AboveZero(const Tensor& samples) {
  const DType dtype = samples.dtype();
  const int exponent = dtype == DType::kFloat64 ? -1022 : dtype == DType::kFloat16 ? -14 : -126;
  return ClampMin(samples, std::ldexp(1.0, exponent));
}

}  // namespace

Tensor RandintLike(const Tensor& input, int64_t low, int64_t high, Generator* generator,
                   const TensorOptions& options, std::optional<MemoryFormat> memory_format) {
  const Tensor values = Randint(low, high, input.shape(), generator, options.Or(input));
  return WithStrides(SpreadLike(values, input), StridesLike(input, memory_format));
}

Tensor RandintBelowLike(const Tensor& input, int64_t high, Generator* generator,
                        const TensorOptions& options, std::optional<MemoryFormat> memory_format) {
  return RandintLike(input, 0, high, generator, options, memory_format);
}

Tensor Poisson(const Tensor& input, Generator* generator) {
  RequireFloating(input);
  RequireAll(Ge(input, 0), "no rate may be negative");
  return ApplySpecial(Function::kPoissonSample, {input, Uniforms(input, generator)});
}

Tensor Binomial(const Tensor& count, const Tensor& prob, Generator* generator) {
  Require<kValueError>(IsFloating(count.dtype()) && IsFloating(prob.dtype()),
                       "expected floating-point tensors, but got ", count.dtype(), " and ",
                       prob.dtype());
  const GradModeScope no_grad(false);
  const Tensor seeds = Rand(BroadcastShapes(count.shape(), prob.shape()), generator,
                            {DType::kFloat64, count.device()});
  return ApplySpecial(Function::kBinomialSample, {count, prob, seeds});
}

Tensor StandardGamma(const Tensor& input, Generator* generator) {
  RequireFloating(input);
  return AboveZero(ApplySpecial(Function::kGammaSample, {input, Uniforms(input, generator)}));
}

Tensor StandardGammaGrad(const Tensor& input, const Tensor& output) {
  return ApplySpecial(Function::kGammaSampleSlope, {input, output});
}

Tensor SampleDirichlet(const Tensor& input, Generator* generator) {
  RequireFloating(input);
  const Tensor parts = StandardGamma(Cast(input, DType::kFloat64), generator);
  return AboveZero(Cast(Div(parts, Sum(parts, Dims{-1}, /*keepdim=*/true)), input.dtype()));
}

Tensor LogNormalInPlace(const Tensor& input, double mean, double std, Generator* generator) {
  RequireFloating(input);
  Require(std > 0, "the standard deviation must be positive, but got ", std);
  const TensorOptions wide{ComputeType(input.dtype()), input.device()};
  return CopyInPlace(input, Exp(Normal(mean, std, input.shape(), generator, wide)));
}

Tensor CauchyInPlace(const Tensor& input, double median, double sigma, Generator* generator) {
  RequireFloating(input);
  Require(sigma > 0, "sigma must be positive, but got ", sigma);
  const Tensor angles = Mul(Sub(Uniforms(input, generator), 0.5), std::numbers::pi);
  return CopyInPlace(input, Add(median, Tan(angles), sigma));
}

Tensor GeometricInPlace(const Tensor& input, double p, Generator* generator) {
  Require(p > 0 && p < 1, "p must lie strictly between 0 and 1, but got ", p);
  const Tensor failures = Div(Log1p(Neg(Uniforms(input, generator))), std::log1p(-p));
  return CopyInPlace(input, Add(Floor(failures), 1));
}

}  // namespace oneflow::ops
