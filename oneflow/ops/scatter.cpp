#include <algorithm>

#include "oneflow/dispatch/numeric_attrs.h"
#include "oneflow/ops/along.api.h"
#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/scatter.api.h"
#include "oneflow/ops/selection.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

void RequireIndices(const Tensor& index) {
  Require<kIndexError>(index.dtype() == DType::kInt64 || index.dtype() == DType::kInt32,
                       "the index must be int64 or int32, but got ", index.dtype());
}

// Values on their way to the places `at` of a vector, several to one place.
struct Arrivals {
  Tensor SumAt(const Tensor& terms) const {
    return IndexAdd(NewZeros(terms, {size}), 0, at, terms);
  }

  int64_t size;
  Tensor at;
  Tensor values;
};

// With the arrivals sorted by place, each step multiplies in as many earlier ones again. The last
// at each place ends up with the product.
Tensor Products(const Arrivals& given) {
  const auto [at, order] = Sort(given.at);
  Tensor values = IndexSelect(given.values, 0, order);
  const auto same_place = [&](const Tensor& places, int64_t shift) {
    return Eq(Pad(places, {shift, -shift}, "constant", -1.0), places);
  };
  for (int64_t step = 1; step < at.numel(); step *= 2)
    values = Mul(values, Where(same_place(at, step), Pad(values, {step, -step}), true));
  return IndexAdd(NewZeros(values, {given.size}), 0, at, MaskedFill(values, same_place(at, -1), 0));
}

const OpExpr kExtremeAt{
    .name = "extreme_at",
    .infer =
        [](InferContext& context) {
          const Tensor& start = context.inputs[0];
          const Tensor& places = context.inputs[1];
          RequireOneDType(start, context.inputs[2]);
          Require(start.rank() == 1 && places.rank() == 1 && places.dtype() == DType::kInt64 &&
                      places.shape() == context.inputs[2].shape(),
                  "expected vectors, and one int64 place for each value");
          context.Output(start.shape(), start.dtype());
        },
};

Tensor Extremes(const Tensor& self, const Arrivals& given, const Tensor& keeps_own, bool largest) {
  const Tensor own = Detach(self);
  const Tensor values = Detach(given.values);
  // Where its own value is left out, any arrival will do as a start.
  const Tensor start = Where(keeps_own, own, Scatter(own, 0, given.at, values));
  Tensor result = Apply(kExtremeAt, {start, given.at, values}, Attrs(ExtremeAtAttrs{largest}));
  if (!RecordsHistory({self, given.values})) return result;
  // The winners share the gradient, which flows through terms that are zero.
  const Tensor own_wins = LogicalAnd(keeps_own, Eq(own, result));
  const Tensor wins = Eq(given.values, IndexSelect(result, 0, given.at));
  const auto zeros = [](const Tensor& x, const Tensor& chosen) {
    return Where(LogicalAnd(chosen, Isfinite(x)), Sub(x, Detach(x)), 0);
  };
  const Tensor winners = ClampMin(Add(given.SumAt(Cast(wins, DType::kInt64)), own_wins), 1);
  const Tensor shares =
      Div(Add(given.SumAt(zeros(given.values, wins)), zeros(self, own_wins)), winners);
  return Where(given.SumAt(OnesLike(wins)), Add(result, shares), self);
}

Tensor Combined(const Tensor& input, const Tensor& places, const Tensor& values,
                std::string_view reduce, bool include_self) {
  RequireOneDType(input, values);
  const Tensor self = Flatten(input);
  const Arrivals arrivals{self.numel(), Flatten(places), Flatten(values)};
  const Tensor counts = arrivals.SumAt(OnesLike(arrivals.at));
  const Tensor keeps_own = include_self ? OnesLike(self, {DType::kBool}) : Eq(counts, 0);
  Tensor result;
  if (reduce == "sum" || reduce == "mean") {
    result = IndexAdd(Where(keeps_own, self, false), 0, arrivals.at, arrivals.values);
    if (reduce == "mean") {
      const Tensor divisor = Add(counts, keeps_own);
      result = IsInexact(input.dtype()) ? Div(result, divisor) : FloorDivide(result, divisor);
    }
  } else if (reduce == "prod") {
    result = Mul(Where(keeps_own, self, true), Where(Eq(counts, 0), true, Products(arrivals)));
  } else {
    Require(reduce == "amax" || reduce == "amin",
            "reduce must be 'sum', 'prod', 'mean', 'amax' or 'amin', but got '", reduce, "'");
    result = Extremes(self, arrivals, keeps_own, reduce == "amax");
  }
  return View(Cast(result, input.dtype()), input.shape());
}

Tensor RowMajorPositions(const Tensor& input) {
  return View(Iota(input.numel(), input), input.shape());
}

Tensor PutSlices(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& values,
                 bool is_fill, const Dest& dest) {
  RequireIndices(index);
  Require<kIndexError>(index.rank() <= 1, "the index must be a vector, but has shape ",
                       index.shape());
  const Tensor self = AtLeast1d(input);
  Selection selection =
      Selection::Advanced(self.shape(), {WrapDim(dim, input.rank())}, {AtLeast1d(index)});
  selection.attrs.allow_negative = is_fill;
  Require<kIndexError>(is_fill || AtLeast1d(values).size(dim) == index.numel(), "expected ",
                       index.numel(), " slices, but the source has shape ", values.shape());
  Require(is_fill || AtLeast1d(values).shape() == selection.shape, "expected a source of shape ",
          selection.shape, ", but got ", values.shape());
  if (input.rank() > 0) return Put(self, selection, values, dest);
  return Deliver(dest, Squeeze(Put(self, selection, values)));
}

Tensor Replaced(const Tensor& input, const Tensor& src,
                FunctionRef<Tensor(const Tensor&)> part_of) {
  Tensor result = Clone(input);
  const Tensor part = part_of(result);
  Require(src.shape() == part.shape(), "expected a source of shape ", part.shape(), ", but got ",
          src.shape());
  CopyInPlace(part, src);
  return result;
}

Selection ByCoordinates(const Dims& shape, const Tensor& indices) {
  RequireIndices(indices);
  Require(indices.rank() > 0 && indices.size(-1) > 0 && indices.size(-1) <= shape.ssize(),
          "indices of shape ", indices.shape(), " do not hold coordinates in ", shape);
  Dims dims;
  for (int64_t d = 0; d < indices.size(-1); ++d) dims.push_back(d);
  return Selection::Advanced(shape, dims, Unbind(indices, -1));
}

Tensor PutAtCoordinates(const Tensor& self, const Tensor& indices, const Tensor& updates,
                        bool accumulate) {
  Selection selection = ByCoordinates(self.shape(), indices);
  selection.attrs.accumulate = accumulate;
  Require(updates.shape() == selection.shape, "expected updates of shape ", selection.shape,
          ", but got ", updates.shape());
  return Put(self, selection, updates);
}

}  // namespace

Tensor ScatterReduce(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src,
                     std::string_view reduce, bool include_self) {
  if (reduce == "sum" && include_self) return ScatterAdd(input, dim, index, src);
  const Tensor places = Gather(RowMajorPositions(input), dim, index);
  if (index.numel() == 0) return Clone(input);
  Tensor values = AtLeast1d(src);
  Require(values.rank() == AtLeast1d(index).rank(), "an index of shape ", index.shape(),
          " does not fit the source of shape ", src.shape());
  for (int64_t d = 0; d < values.rank(); ++d) values = Narrow(values, d, 0, index.size(d));
  return Combined(input, places, values, reduce, include_self);
}

Tensor IndexReduce(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                   std::string_view reduce, bool include_self) {
  Require(reduce != "sum", "reduce cannot be 'sum'. Use index_add()");
  const Tensor places = IndexSelect(RowMajorPositions(input), dim, index);
  Require(source.shape() == places.shape(), "expected a source of shape ", places.shape(),
          ", but got ", source.shape());
  if (places.numel() == 0) return Clone(input);
  return Combined(input, places, source, reduce, include_self);
}

Tensor IndexFill(const Tensor& input, int64_t dim, const Tensor& index, const Operand& value,
                 const Dest& dest) {
  Require(!value.is_tensor() || value.tensor().rank() == 0,
          "the value must be a number or a 0-dim tensor");
  const Tensor fill = value.is_tensor() ? To(value.tensor(), TensorOptions::Like(input))
                                        : NewFull(input, {}, value);
  return PutSlices(input, dim, index, fill, /*is_fill=*/true, dest);
}

Tensor IndexCopy(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                 const Dest& dest) {
  return PutSlices(input, dim, index, source, /*is_fill=*/false, dest);
}

Tensor MaskedScatter(const Tensor& input, const Tensor& mask, const Tensor& source) {
  RequireOneDType(input, source);
  RequireMask(mask);
  const Dims shape = BroadcastShapes(input.shape(), mask.shape());
  const Tensor chosen = Flatten(Expand(mask, shape));
  RequireAll(Le(Sum(chosen), source.numel()),
             "the source has fewer elements than the mask selects");
  if (source.numel() == 0) return Contiguous(Where(mask, Cast(Sum(source), input.dtype()), input));
  const Tensor places = Clamp(Sub(Cumsum(chosen, 0), 1), 0, source.numel() - 1);
  return Contiguous(Where(mask, View(IndexSelect(Flatten(source), 0, places), shape), input));
}

Tensor TakeFlat(const Tensor& input, const Tensor& index) {
  Require(index.dtype() == DType::kInt64, "the index must be int64, but got ", index.dtype());
  return Take(Flatten(input), Selection::Advanced({input.numel()}, {0}, {index}));
}

Tensor PutFlat(const Tensor& input, const Tensor& index, const Tensor& source, bool accumulate) {
  Require(index.dtype() == DType::kInt64, "the index must be int64, but got ", index.dtype());
  Require<kIndexError>(index.numel() == source.numel(), "expected ", index.numel(),
                       " values, but got ", source.numel());
  Selection selection = Selection::Advanced({input.numel()}, {0}, {Flatten(index)});
  selection.attrs.accumulate = accumulate;
  return View(Put(Flatten(input), selection, Flatten(source)), input.shape());
}

Tensor TakeAlongDim(const Tensor& input, const Tensor& indices, std::optional<int64_t> dim) {
  if (!dim) return Gather(Flatten(input), 0, Flatten(indices));
  Require(input.rank() == indices.rank(), "the shapes ", input.shape(), " and ", indices.shape(),
          " differ in rank");
  Require(indices.dtype() == DType::kInt64, "the indices must be int64, but got ", indices.dtype());
  const int64_t along = WrapDim(*dim, input.rank());
  if (input.rank() == 0) return Gather(input, 0, indices);
  const auto expanded = [&](const Tensor& tensor, Dims other) {
    other[along] = 1;
    return Expand(tensor, BroadcastShapes(tensor.shape(), other));
  };
  Selection selection = Selection::Along(along, expanded(indices, input.shape()));
  selection.attrs.allow_negative = true;
  return Take(expanded(input, indices.shape()), selection);
}

Tensor DiagonalScatter(const Tensor& input, const Tensor& src, int64_t offset, int64_t dim1,
                       int64_t dim2) {
  return Replaced(input, src, [&](const Tensor& x) { return Diagonal(x, offset, dim1, dim2); });
}

Tensor SelectScatter(const Tensor& input, const Tensor& src, int64_t dim, int64_t index) {
  return Replaced(input, src, [&](const Tensor& x) { return Select(x, dim, index); });
}

Tensor SliceScatter(const Tensor& input, const Tensor& src, int64_t dim,
                    std::optional<int64_t> start, std::optional<int64_t> end, int64_t step) {
  return Replaced(input, src, [&](const Tensor& x) {
    return Slice(x, dim, start.value_or(0), end.value_or(INT64_MAX), step);
  });
}

Tensor FillDiagonalInPlace(const Tensor& input, const Scalar& fill_value, bool wrap) {
  RequireMatrices(input);
  const int64_t width = input.size(1);
  Require(input.rank() == 2 || input.shape() == Dims(input.rank(), width),
          "beyond two dimensions, all sizes must be equal, but got ", input.shape());
  if (wrap && input.rank() == 2 && width > 0) {
    const Tensor columns = Remainder(PositionsAlong(input, 0), width + 1);
    return MaskedFill(input, Eq(columns, Iota(width, input)), fill_value, Dest::InPlace(input));
  }
  Tensor diagonal = input;
  while (diagonal.rank() > 1) diagonal = Diagonal(diagonal);
  FillInPlace(diagonal, fill_value);
  return input;
}

Tensor GatherNd(const Tensor& params, const Tensor& indices) {
  return Take(params, ByCoordinates(params.shape(), indices));
}

Tensor ScatterNd(const Tensor& index, const Tensor& update, const Dims& shape) {
  return PutAtCoordinates(NewZeros(update, shape), index, update, /*accumulate=*/true);
}

Tensor TensorScatterNdUpdate(const Tensor& tensor, const Tensor& indices, const Tensor& updates) {
  return PutAtCoordinates(tensor, indices, updates, /*accumulate=*/false);
}

Tensor BatchGather(const Tensor& input, const Tensor& indices) {
  const int64_t rank = indices.rank();
  Require(rank > 0 && rank <= input.rank() &&
              LeadingSizes(indices, 1) == LeadingSizes(input, input.rank() - rank + 1),
          "indices of shape ", indices.shape(), " do not fit an input of shape ", input.shape());
  Dims shape = indices.shape();
  shape.resize(input.rank(), 1);
  return TakeAlongDim(
      input, View(IsInteger(indices.dtype()) ? Cast(indices, DType::kInt64) : indices, shape),
      rank - 1);
}

}  // namespace oneflow::ops
