#include <cmath>

#include "oneflow/ops/along.api.h"
#include "oneflow/ops/complex.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/matmul.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/search.api.h"
#include "oneflow/ops/statistics.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

void RequireWeights(const Tensor& weights, const char* name, int64_t count, bool has_dtype) {
  Require(weights.rank() <= 1 && weights.numel() == count && has_dtype, "expected ", count, " ",
          name, ", but got a ", weights.dtype(), " tensor of shape ", weights.shape());
  RequireAll(Ge(weights, 0), "no weight may be negative");
}

}  // namespace

Tensor Nansum(const Tensor& input, const std::optional<Dims>& dim, bool keepdim,
              std::optional<DType> dtype) {
  return Sum(MaskedFill(input, Isnan(input), 0), dim, keepdim, dtype);
}

Tensor Nanmean(const Tensor& input, const std::optional<Dims>& dim, bool keepdim,
               std::optional<DType> dtype) {
  Require(IsInexact(input.dtype()), "expected a floating-point tensor, but got ", input.dtype());
  return Div(Nansum(input, dim, keepdim, dtype), Sum(LogicalNot(Isnan(input)), dim, keepdim));
}

std::tuple<Tensor, Tensor> Aminmax(const Tensor& input, std::optional<int64_t> dim, bool keepdim) {
  const std::optional<Dims> dims = dim ? std::optional(Dims{*dim}) : std::nullopt;
  return {Amin(input, dims, keepdim), Amax(input, dims, keepdim)};
}

std::vector<Tensor> VarMean(const Tensor& input, const std::optional<Dims>& dim,
                            std::optional<bool> unbiased, bool keepdim,
                            std::optional<double> correction) {
  return {Var(input, dim, unbiased, keepdim, correction), Mean(input, dim, keepdim)};
}

std::vector<Tensor> StdMean(const Tensor& input, const std::optional<Dims>& dim,
                            std::optional<bool> unbiased, bool keepdim,
                            std::optional<double> correction) {
  return {Std(input, dim, unbiased, keepdim, correction), Mean(input, dim, keepdim)};
}

std::vector<Tensor> VarMeanOfAll(const Tensor& input, bool unbiased) {
  return VarMean(input, std::nullopt, unbiased);
}

std::vector<Tensor> StdMeanOfAll(const Tensor& input, bool unbiased) {
  return StdMean(input, std::nullopt, unbiased);
}

Tensor Cov(const Tensor& input, int64_t correction, const Tensor& fweights,
           const Tensor& aweights) {
  Require(input.rank() <= 2 && input.dtype() != DType::kBool,
          "expected a vector or matrix of numbers, but got ", input.dtype(), " of shape ",
          input.shape());
  const int64_t count = input.size(-1);
  if (fweights) RequireWeights(fweights, "integer fweights", count, IsInteger(fweights.dtype()));
  if (aweights) RequireWeights(aweights, "floating aweights", count, IsFloating(aweights.dtype()));
  return InComputeType(input, [&](const Tensor& x) {
    const DType real = RealType(x.dtype());
    const Tensor rows = x.rank() == 2 ? x : Reshape(x, {1, count});
    const Tensor ones = NewOnes(x, {count}, {real});
    const Tensor trust = aweights ? Cast(aweights, real) : ones;
    const Tensor weights = Mul(fweights ? Cast(fweights, real) : ones, trust);
    const Tensor total = Sum(weights);
    const Tensor centred = Sub(rows, Div(Sum(Mul(rows, weights), Dims{1}, true), total));
    const Tensor freedom = Sub(total, Div(Sum(Mul(weights, trust)), total), correction);
    return Squeeze(Div(Mm(Mul(centred, weights), Adjoint(centred)), ClampMin(freedom, 0)));
  });
}

Tensor Corrcoef(const Tensor& input) {
  const Tensor covariances = Cov(input);
  if (covariances.rank() == 0) return Div(covariances, covariances);
  const Tensor deviations = Sqrt(Diagonal(covariances));
  const Tensor ratios = Div(Div(covariances, Unsqueeze(deviations, 1)), deviations);
  return IsComplex(ratios.dtype()) ? ratios : Clamp(ratios, -1, 1);
}

Tensor Renorm(const Tensor& input, double p, int64_t dim, double maxnorm) {
  Require(p > 0 && maxnorm >= 0, "expected p > 0 and maxnorm >= 0, but got ", p, " and ", maxnorm);
  RequireMatrices(input);
  Dims others;
  for (int64_t d = 0; d < input.rank(); ++d) {
    if (d != WrapDim(dim, input.rank())) others.push_back(d);
  }
  const Tensor norms = Norm(input, p, others, /*keepdim=*/true);
  const Tensor too_long = Gt(norms, maxnorm);
  return Mul(input, Where(too_long, Div(maxnorm, Add(Where(too_long, norms, 1), 1e-7)), 1));
}

Tensor Bincount(const Tensor& input, const Tensor& weights, int64_t minlength) {
  Require(input.rank() == 1 && (IsInteger(input.dtype()) || input.numel() == 0),
          "expected a vector of integers, but got ", input.dtype(), " of shape ", input.shape());
  Require(minlength >= 0, "minlength cannot be negative, but got ", minlength);
  Require(!weights || weights.shape() == input.shape(), "expected one weight for each element");
  RequireValues(input);
  if (input.numel() == 0) return NewZeros(input, {minlength}, {DType::kInt64});
  Require(Item(MinOfAll(input)).To<int64_t>() >= 0, "no element may be negative");
  const int64_t length = std::max(minlength, CheckedAdd(Item(MaxOfAll(input)).To<int64_t>(), 1));
  const Tensor terms =
      !weights
          ? Expand(NewOnes(input, {}, {DType::kInt64}), input.shape())
          : Cast(weights, weights.dtype() == DType::kFloat32 ? DType::kFloat32 : DType::kFloat64);
  return IndexAdd(NewZeros(terms, {length}), 0, Cast(input, DType::kInt64), terms);
}

Tensor Histc(const Tensor& input, int64_t bins, const Scalar& min, const Scalar& max) {
  Require(bins > 0, "the number of bins must be positive, but got ", bins);
  Require(min.To<double>() <= max.To<double>(), "min (", min, ") cannot exceed max (", max, ")");
  const DType wide = IsInteger(input.dtype()) ? DType::kFloat64 : ComputeType(input.dtype());
  const Tensor values = Flatten(Cast(Detach(input), wide));
  const bool from_data = min.Equals(max.To<double>()) && input.numel() > 0;
  Tensor low = from_data ? MinOfAll(values) : NewFull(values, {}, min);
  Tensor high = from_data ? MaxOfAll(values) : NewFull(values, {}, max);
  RequireAll(LogicalAnd(Isfinite(low), Isfinite(high)), "the range must be finite");
  const Tensor margin = Cast(Eq(low, high), wide);
  low = Sub(low, margin);
  high = Add(high, margin);
  const Tensor inside = LogicalAnd(Ge(values, low), Le(values, high));
  const Tensor places = Where(inside, Div(Mul(Sub(values, low), bins), Sub(high, low)), 0);
  const Tensor counts =
      IndexAdd(NewZeros(input, {bins}, {DType::kInt64}), 0,
               Clamp(Cast(places, DType::kInt64), 0, bins - 1), Cast(inside, DType::kInt64));
  return Cast(counts, input.dtype());
}

Tensor InTopK(const Tensor& targets, const Tensor& predictions, int64_t k) {
  Require(predictions.rank() == 2 && targets.shape() == LeadingSizes(predictions, 1),
          "expected one target for each row of a matrix, but got the shapes ", targets.shape(),
          " and ", predictions.shape());
  const Tensor scores = Gather(Detach(predictions), 1, Unsqueeze(targets, 1));
  return LogicalAnd(Lt(Sum(Gt(predictions, scores), Dims{1}), k), Isfinite(Select(scores, 1, 0)));
}

// The share of the pairs of a positive and a negative that are in order, with ties as halves.
Tensor RocAucScore(const Tensor& label, const Tensor& pred) {
  Require(label.numel() == pred.numel(), "expected one label for each prediction, but got ",
          label.numel(), " and ", pred.numel());
  const Tensor scores = Flatten(Detach(pred));
  const Tensor sorted = std::get<0>(Sort(scores));
  const Tensor twice_ranks =
      Add(Searchsorted(sorted, scores), Searchsorted(sorted, scores, false, /*right=*/true));
  const Tensor positive = Cast(Flatten(Ne(label, 0)), DType::kFloat64);
  const Tensor count = Sum(positive, Dims{0}, /*keepdim=*/true);
  const Tensor in_order = Div(Sub(Sum(Mul(twice_ranks, positive)), Square(count)), 2);
  return Div(in_order, Mul(count, Sub(label.numel(), count)));
}

}  // namespace oneflow::ops
