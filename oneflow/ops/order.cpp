#include <cmath>

#include "oneflow/ops/along.api.h"
#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/order.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/scan.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

void RequireCandidates(const Tensor& input, int64_t dim) {
  Require<kIndexError>(input.size(dim) > 0, "cannot choose among no elements: dimension ", dim,
                       " of ", input.shape(), " is empty");
}

// `places` has size 1 along `dim`.
std::tuple<Tensor, Tensor> Chosen(const Tensor& input, int64_t dim, const Tensor& places,
                                  bool keepdim) {
  const Tensor indices = Clone(places, MemoryFormat::kContiguous);
  const Tensor values = Gather(input, dim, indices);
  if (keepdim) return {values, indices};
  return {Squeeze(values, Dims{dim}), Squeeze(indices, Dims{dim})};
}

Tensor CountNumbers(const Tensor& input, int64_t dim) {
  return Sum(LogicalNot(Isnan(input)), Dims{dim}, /*keepdim=*/true);
}

// Sorting puts the NaNs last, so the first of them follows the numbers.
std::tuple<Tensor, Tensor> Middle(const Tensor& input, int64_t dim, bool keepdim, bool skip_nan) {
  RequireCandidates(input, dim);
  const int64_t length = input.size(dim);
  const Tensor count = CountNumbers(input, dim);
  const Tensor rank = skip_nan ? FloorDivide(Sub(Where(Eq(count, 0), length, count), 1), 2)
                               : Where(Eq(count, length), (length - 1) / 2, count);
  return Chosen(input, dim, Gather(Argsort(input, dim), dim, rank), keepdim);
}

Tensor MiddleOfAll(const Tensor& input, bool skip_nan) {
  if (input.numel() == 0) return Cast(NewFull(input, {}, NAN, {DType::kFloat64}), input.dtype());
  Tensor value = std::get<0>(Middle(Flatten(Detach(input)), 0, false, skip_nan));
  if (!RecordsHistory({input})) return value;
  const Tensor ties = LogicalOr(Eq(input, value), LogicalAnd(Isnan(input), Isnan(value)));
  return Amax(Where(ties, input, -HUGE_VAL));
}

// The values of sorted rows at ranks that need not be whole.
Tensor AtRanks(const Tensor& sorted, const Tensor& ranks, std::string_view interpolation) {
  const auto at = [&](const Tensor& whole) {
    return Gather(sorted, -1, Cast(whole, DType::kInt64));
  };
  const Tensor below = Floor(Detach(ranks));
  const Tensor above = Ceil(Detach(ranks));
  if (interpolation == "lower") return at(below);
  if (interpolation == "higher") return at(above);
  if (interpolation == "nearest") return at(Round(Detach(ranks)));
  if (interpolation == "midpoint") return Lerp(at(below), at(above), 0.5);
  Require(interpolation == "linear",
          "interpolation must be 'linear', 'lower', 'higher', 'midpoint' or 'nearest', but got '",
          interpolation, "'");
  return Lerp(at(below), at(above), Cast(Sub(ranks, below), sorted.dtype()));
}

Tensor Quantiles(const Tensor& input, const Operand& q, std::optional<int64_t> dim, bool keepdim,
                 std::string_view interpolation, bool skip_nan) {
  Require(input.numel() > 0 && IsFloating(input.dtype()),
          "expected floating-point elements, but got ", input.dtype(), " of shape ", input.shape());
  const Tensor levels = q.is_tensor() ? q.tensor() : NewFull(input, {}, q, {DType::kFloat64});
  Require(levels.rank() <= 1 && (!q.is_tensor() || levels.dtype() == input.dtype()),
          "q must be a number, or a vector of the input's dtype");
  RequireAll(LogicalAnd(Ge(levels, 0), Le(levels, 1)), "q must lie between 0 and 1");
  const Tensor rows = dim ? Movedim(AtLeast1d(input), {*dim}, {-1}) : Flatten(input);
  const int64_t length = rows.size(-1);
  const Tensor count = CountNumbers(rows, -1);
  // Ranks round as the input's dtype does, as long as that can count the elements.
  const DType wide = length > 1 << 24 ? DType::kFloat64 : ComputeType(input.dtype());
  Tensor ranks = Mul(ClampMin(Sub(count, 1), 0), AtLeast1d(To(levels, {wide, input.device()})));
  if (!skip_nan) ranks = Where(Eq(count, length), ranks, length - 1);
  const Tensor values = AtRanks(std::get<0>(Sort(rows)), ranks, interpolation);
  Dims shape = LeadingSizes(rows, 1);
  if (keepdim && input.rank() > 0) {
    shape = dim ? input.shape() : Dims(input.rank(), 1);
    shape[WrapDim(dim.value_or(0), input.rank())] = 1;
  }
  return Contiguous(Reshape(Movedim(values, {-1}, {0}), Joined(levels.shape(), shape)));
}

}  // namespace

Tensor Msort(const Tensor& input) { return std::get<0>(Sort(input, 0)); }

std::tuple<Tensor, Tensor> Kthvalue(const Tensor& input, int64_t k, int64_t dim, bool keepdim) {
  RequireCandidates(input, dim);
  Require(k >= 1 && k <= input.size(dim), "k must be between 1 and ", input.size(dim), ", but got ",
          k);
  const Tensor smallest = std::get<1>(Topk(Detach(input), k, dim, /*largest=*/false));
  return Chosen(input, dim, k == 1 ? smallest : Narrow(smallest, dim, k - 1, 1), keepdim);
}

Tensor MedianOfAll(const Tensor& input) { return MiddleOfAll(input, /*skip_nan=*/false); }
Tensor NanmedianOfAll(const Tensor& input) { return MiddleOfAll(input, /*skip_nan=*/true); }

std::tuple<Tensor, Tensor> Median(const Tensor& input, int64_t dim, bool keepdim) {
  return Middle(input, dim, keepdim, /*skip_nan=*/false);
}

std::tuple<Tensor, Tensor> Nanmedian(const Tensor& input, int64_t dim, bool keepdim) {
  return Middle(input, dim, keepdim, /*skip_nan=*/true);
}

std::tuple<Tensor, Tensor> MostFrequent(const Tensor& input, int64_t dim, bool keepdim) {
  RequireCandidates(input, dim);
  const auto [sorted, order] = Sort(Detach(input), dim);
  if (input.rank() == 0) return Chosen(input, dim, order, keepdim);
  const Tensor positions = PositionsAlong(input, dim);
  const Tensor starts_run = Ne(sorted, Roll(sorted, {1}, Dims{dim}));
  const Tensor run_starts = std::get<0>(Cummax(Where(starts_run, positions, 0), dim));
  const Tensor longest_end = Argmax(Sub(positions, run_starts), dim, /*keepdim=*/true);
  return Chosen(input, dim, Gather(order, dim, longest_end), keepdim);
}

Tensor Quantile(const Tensor& input, const Operand& q, std::optional<int64_t> dim, bool keepdim,
                std::string_view interpolation) {
  return Quantiles(input, q, dim, keepdim, interpolation, /*skip_nan=*/false);
}

Tensor Nanquantile(const Tensor& input, const Operand& q, std::optional<int64_t> dim, bool keepdim,
                   std::string_view interpolation) {
  return Quantiles(input, q, dim, keepdim, interpolation, /*skip_nan=*/true);
}

}  // namespace oneflow::ops
