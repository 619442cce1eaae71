#include <cmath>
#include <limits>
#include <numbers>

#include "oneflow/dispatch/interpreter.h"
#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/ops/along.api.h"
#include "oneflow/ops/complex.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/global.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/pointwise.h"
#include "oneflow/ops/random.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

const OpExpr kRandom{
    .name = "random",
    .infer =
        [](InferContext& context) {
          const auto attrs = context.attrs.As<RandomAttrs>();
          context.device = attrs.device;
          context.Output(context.attrs.List(), attrs.dtype);
        },
    .is_random = true,
};

// Values are drawn in row-major order, so they do not depend on the strides that they end up in.
Tensor Draw(Distribution distribution, const Scalar& a, const Scalar& b, const Dims& size,
            Generator* generator, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(DefaultDType());
  const bool continuous =
      distribution == Distribution::kUniform || distribution == Distribution::kNormal;
  if (IsComplex(dtype) && continuous) {
    // The two parts share the variance.
    const Scalar second =
        distribution == Distribution::kNormal ? b.To<double>() / std::numbers::sqrt2 : b;
    return FromPairs(Draw(distribution, a, second, PairShape(size), generator,
                          {RealType(dtype), options.device}));
  }
  Require<kNotImplementedError>(IsFloating(dtype) || !continuous, "not defined for ", dtype,
                                " tensors");
  const Attrs attrs(RandomAttrs{dtype, options.ResolvedDevice(), distribution, a, b}, size);
  return ApplyAll({kRandom, {}, attrs, nullptr, generator})[0];
}

Tensor DrawInto(const Tensor& input, Distribution distribution, const Scalar& a, const Scalar& b,
                Generator* generator) {
  return CopyInPlace(
      input, Draw(distribution, a, b, input.shape(), generator, TensorOptions::Like(input)));
}

// The largest integer up to which the dtype holds every one.
int64_t LargestExactInteger(DType dtype) {
  if (IsHalf(dtype)) return dtype == DType::kFloat16 ? 1 << 11 : 1 << 8;
  if (IsFloating(dtype)) return int64_t{1} << (dtype == DType::kFloat32 ? 24 : 53);
  return VisitDType(dtype,
                    []<class T>(T) { return CastElement<int64_t>(std::numeric_limits<T>::max()); });
}

Tensor DrawIntegers(int64_t low, std::optional<int64_t> high, const Dims& size,
                    Generator* generator, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(DType::kInt64);
  const int64_t last = high ? *high - 1 : LargestExactInteger(dtype);
  Require(high ? low < *high : low <= last, "the lower bound ", low,
          " must be less than the upper bound ", high.value_or(last));
  for (const Scalar bound : {low, last}) {
    Require(IsFloating(dtype) || bound.RoundedTo(dtype).To<int64_t>() == bound.To<int64_t>(),
            "the bound ", bound, " is out of range for ", dtype);
  }
  return Draw(Distribution::kInteger, low, last, size, generator, {dtype, options.device});
}

void RequireProbability(double p) {
  Require(p >= 0 && p <= 1, "a probability must be between 0 and 1, but got ", p);
}

Tensor DrawBernoulli(const Tensor& p, const Dims& size, Generator* generator) {
  RequireAll(LogicalAnd(Ge(p, 0), Le(p, 1)), "every probability must be between 0 and 1");
  const DType dtype = IsHalf(p.dtype()) ? DType::kFloat32 : p.dtype();
  return Lt(Rand(size, generator, {dtype, p.device()}), p);
}

Tensor ApplyDropout(const Tensor& input, const Dims& mask_shape, double p, bool train,
                    const Dest& dest) {
  static const PointwiseOp& op = FindPointwise("masked_scale");
  RequireProbability(p);
  if (!train || p == 0) return input;
  const Tensor keep =
      Draw(Distribution::kBernoulli, 1 - p, 0, mask_shape, nullptr, {DType::kBool, input.device()});
  return CallPointwise(op, {input, keep, p < 1 ? 1 / (1 - p) : 0.0}, dest);
}

}  // namespace

Tensor Rand(const Dims& size, Generator* generator, const TensorOptions& options) {
  return Draw(Distribution::kUniform, 0.0, 1.0, size, generator, options);
}

Tensor Randn(const Dims& size, Generator* generator, const TensorOptions& options) {
  return Draw(Distribution::kNormal, 0.0, 1.0, size, generator, options);
}

Tensor Randint(int64_t low, int64_t high, const Dims& size, Generator* generator,
               const TensorOptions& options) {
  return DrawIntegers(low, high, size, generator, options);
}

Tensor RandintBelow(int64_t high, const Dims& size, Generator* generator,
                    const TensorOptions& options) {
  return DrawIntegers(0, high, size, generator, options);
}

Tensor Randperm(int64_t n, Generator* generator, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(DType::kInt64);
  Require(n >= 0 && n - 1 <= LargestExactInteger(dtype), "cannot permute ", n, " values of ",
          dtype);
  return Cast(Argsort(DrawIntegers(0, {}, {n}, generator, {DType::kInt64, options.device})), dtype);
}

Tensor RandLike(const Tensor& input, Generator* generator, const TensorOptions& options,
                std::optional<MemoryFormat> memory_format) {
  return WithStrides(SpreadLike(Rand(input.shape(), generator, options.Or(input)), input),
                     StridesLike(input, memory_format));
}

Tensor RandnLike(const Tensor& input, Generator* generator, const TensorOptions& options,
                 std::optional<MemoryFormat> memory_format) {
  return WithStrides(SpreadLike(Randn(input.shape(), generator, options.Or(input)), input),
                     StridesLike(input, memory_format));
}

Tensor Normal(const Operand& mean, const Operand& std, const std::optional<Dims>& size,
              Generator* generator, const TensorOptions& options) {
  const GradModeScope no_grad(false);
  if (std.is_tensor()) {
    RequireAll(Ge(std.tensor(), 0), "no standard deviation may be negative");
  } else {
    Require(std.scalar().To<double>() >= 0, "the standard deviation cannot be negative, but got ",
            std.scalar());
  }
  if (!mean.is_tensor() && !std.is_tensor()) {
    Require<kTypeError>(size.has_value(), "size is required when mean and std are both numbers");
    return Draw(Distribution::kNormal, mean.scalar(), std.scalar(), *size, generator, options);
  }
  Require<kTypeError>(!size, "size cannot be given when mean or std is a tensor");
  const Tensor& like = mean.is_tensor() ? mean.tensor() : std.tensor();
  const Dims shape =
      std.is_tensor() ? BroadcastShapes(like.shape(), std.tensor().shape()) : like.shape();
  const Tensor noise = Randn(shape, generator, options.Or(like));
  return Cast(Add(Mul(noise, std), mean), noise.dtype());
}

Tensor Bernoulli(const Tensor& input, Generator* generator) {
  return Cast(DrawBernoulli(input, input.shape(), generator), input.dtype());
}

Tensor Multinomial(const Tensor& input, int64_t num_samples, bool replacement,
                   Generator* generator) {
  Require((input.rank() == 1 || input.rank() == 2) && IsFloating(input.dtype()),
          "expected a floating-point vector or matrix of weights, but got ", input.dtype(),
          " of shape ", input.shape());
  Require(num_samples > 0 && (replacement || num_samples <= input.size(-1)), "cannot draw ",
          num_samples, " samples from ", input.size(-1), " categories");
  const Tensor weights = Cast(Detach(input), DType::kFloat64);
  const Tensor total = Sum(weights, Dims{-1}, /*keepdim=*/true);
  RequireAll(LogicalAnd(Ge(weights, 0), Isfinite(weights)),
             "the weights must be finite and not negative");
  RequireAll(Gt(total, 0), "every row of weights must have a positive sum");
  if (!replacement) {
    // A race of exponential clocks, each running at the rate of its weight.
    const Tensor times = ExponentialInPlace(EmptyLike(weights), 1.0, generator);
    return std::get<1>(Topk(Div(weights, times), num_samples));
  }
  Dims shape = input.shape();
  shape.back() = num_samples;
  const Tensor totals = Cumsum(weights, -1);
  const Tensor draws = Rand(shape, generator, TensorOptions::Like(weights));
  return CountLeading(Slice(totals, -1, 0, -1), Mul(draws, Slice(totals, -1, -1, INT64_MAX)),
                      [](const Tensor& total, const Tensor& draw) { return Le(total, draw); });
}

Tensor UniformInPlace(const Tensor& input, double a, double b, Generator* generator) {
  Require(a <= b && std::isfinite(b - a), "expected a finite range, but got [", a, ", ", b, ")");
  if (IsFloating(input.dtype())) Scalar(b - a).RequireFits(input.dtype());
  return DrawInto(input, Distribution::kUniform, a, b, generator);
}

Tensor NormalInPlace(const Tensor& input, double mean, double std, Generator* generator) {
  return CopyInPlace(input,
                     Normal(mean, std, input.shape(), generator, TensorOptions::Like(input)));
}

Tensor BernoulliInPlace(const Tensor& input, const Operand& p, Generator* generator) {
  if (p.is_tensor()) return CopyInPlace(input, DrawBernoulli(p.tensor(), input.shape(), generator));
  RequireProbability(p.scalar().To<double>());
  return DrawInto(input, Distribution::kBernoulli, p.scalar(), 0, generator);
}

Tensor ExponentialInPlace(const Tensor& input, double lambd, Generator* generator) {
  Require(lambd > 0 && IsFloating(input.dtype()),
          "expected a positive rate and a floating-point tensor, but got ", lambd, " and ",
          input.dtype());
  const Tensor uniform = Rand(input.shape(), generator, {DType::kFloat64, input.device()});
  return CopyInPlace(input, Div(Log1p(Neg(uniform)), -lambd));
}

Tensor RandomInPlace(const Tensor& input, int64_t low, std::optional<int64_t> to,
                     Generator* generator) {
  return CopyInPlace(input,
                     DrawIntegers(low, to, input.shape(), generator, TensorOptions::Like(input)));
}

Tensor RandomBelowInPlace(const Tensor& input, std::optional<int64_t> to, Generator* generator) {
  return RandomInPlace(input, 0, to, generator);
}

Tensor Dropout(const Tensor& input, double p, bool train, const Dest& dest) {
  return ApplyDropout(input, input.shape(), p, train, dest);
}

Tensor FeatureDropout(const Tensor& input, double p, bool train, const Dest& dest) {
  RequireRank(input, 2);
  Dims mask_shape = input.shape();
  std::fill(mask_shape.begin() + 2, mask_shape.end(), 1);
  return ApplyDropout(input, mask_shape, p, train, dest);
}

}  // namespace oneflow::ops
