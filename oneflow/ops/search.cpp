#include <algorithm>

#include "oneflow/base/host.h"
#include "oneflow/dispatch/numeric_attrs.h"
#include "oneflow/ops/along.api.h"
#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/scan.api.h"
#include "oneflow/ops/search.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

// Up to this many candidates, comparing with each is cheaper than a search.
constexpr int64_t kFewCandidates = 16;

const OpExpr kNms{.name = "nms", .infer = [](InferContext& context) {
                    context.Output({context.inputs[0].size(0)}, DType::kBool);
                  }};

// One stable sort for each column, from the least significant.
Tensor OrderOfRows(const Tensor& rows) {
  Tensor order = Iota(rows.size(0), rows);
  for (int64_t column = rows.size(1) - 1; column >= 0; --column) {
    Host().check_signals();
    order = IndexSelect(order, 0, Argsort(IndexSelect(Select(rows, 1, column), 0, order)));
  }
  return order;
}

TensorOrList Distinct(const Tensor& input, bool sort, bool return_inverse, bool return_counts,
                      std::optional<int64_t> dim) {
  if (dim) Require<kIndexError>(input.rank() > 0, "a 0-dim tensor has no dimension ", *dim);
  const Tensor source = dim ? Detach(input) : Flatten(Detach(input));
  const int64_t along = WrapDim(dim.value_or(0), source.rank());
  const int64_t count = source.size(along);
  RequireValues(input);
  const Tensor rows = Flatten(Unsqueeze(Movedim(source, {along}, {0}), -1), 1);
  const Tensor order = sort ? OrderOfRows(rows) : Iota(count, rows);
  const Tensor ordered = IndexSelect(rows, 0, order);
  const Tensor is_first =
      LogicalOr(Any(Ne(ordered, Roll(ordered, {1}, Dims{0})), Dims{1}), Eq(Iota(count, rows), 0));
  const Tensor firsts = Flatten(Nonzero(is_first));
  std::vector<Tensor> results{IndexSelect(source, along, IndexSelect(order, 0, firsts))};
  if (return_inverse) {
    const Tensor inverse = Scatter(order, 0, order, Sub(Cumsum(is_first, 0), 1));
    results.push_back(dim ? inverse : View(inverse, input.shape()));
  }
  if (return_counts) results.push_back(Diff(firsts, 1, 0, {}, NewFull(firsts, {1}, count)));
  if (results.size() == 1) return results[0];
  return results;
}

Tensor AsTensor(const Operand& operand, DType dtype, const Tensor& like) {
  return operand.is_tensor() ? Cast(Detach(operand.tensor()), dtype)
                             : NewFull(like, {}, operand, {dtype});
}

// A type in which both compare as they are.
DType ComparedType(const Operand& a, const Operand& b) {
  const DType dtype = CommonDType(std::array{a, b});
  return IsInteger(dtype) ? DType::kInt64 : dtype;
}

}  // namespace

TensorOrList Unique(const Tensor& input, bool /*sorted*/, bool return_inverse, bool return_counts,
                    std::optional<int64_t> dim) {
  return Distinct(input, /*sort=*/true, return_inverse, return_counts, dim);
}

TensorOrList UniqueConsecutive(const Tensor& input, bool return_inverse, bool return_counts,
                               std::optional<int64_t> dim) {
  return Distinct(input, /*sort=*/false, return_inverse, return_counts, dim);
}

Tensor Searchsorted(const Tensor& sorted_sequence, const Operand& input, bool out_int32,
                    std::optional<bool> right, std::optional<std::string_view> side,
                    const Tensor& sorter) {
  Require(!side || side == "right" || (side == "left" && !right.value_or(false)),
          "side must be 'left' or 'right', and agree with right, but got '", side.value_or(""),
          "'");
  const DType dtype = ComparedType(sorted_sequence, input);
  const Tensor values = AsTensor(input, dtype, sorted_sequence);
  Tensor rows = Cast(Detach(sorted_sequence), dtype);
  Require(rows.rank() == 1 || (rows.rank() > 1 && values.rank() == rows.rank() &&
                               LeadingSizes(values, 1) == LeadingSizes(rows, 1)),
          "values of shape ", values.shape(), " do not fit sorted rows of shape ", rows.shape());
  if (sorter) {
    Require(sorter.shape() == rows.shape(), "the sorter must have the shape ", rows.shape(),
            ", but has ", sorter.shape());
    rows = Gather(rows, -1, sorter);
  }
  const bool after_equals = side == "right" || right.value_or(false);
  // A NaN goes after everything, and everything goes before a NaN.
  const Tensor places =
      CountLeading(rows, rows.rank() == 1 ? Flatten(values) : values,
                   [&](const Tensor& at, const Tensor& value) {
                     return LogicalOr(after_equals ? Le(at, value) : Lt(at, value), Isnan(value));
                   });
  return Cast(Contiguous(Reshape(places, values.shape())),
              out_int32 ? DType::kInt32 : DType::kInt64);
}

Tensor Bucketize(const Operand& input, const Tensor& boundaries, bool out_int32, bool right) {
  Require(boundaries.rank() == 1, "the boundaries must be a vector, but have shape ",
          boundaries.shape());
  return Searchsorted(boundaries, input, out_int32, right);
}

Tensor Isin(const Operand& elements, const Operand& test_elements, bool /*assume_unique*/,
            bool invert) {
  Require<kTypeError>(elements.is_tensor() || test_elements.is_tensor(),
                      "expected at least one tensor");
  const Tensor& like = (elements.is_tensor() ? elements : test_elements).tensor();
  const DType dtype = ComparedType(elements, test_elements);
  const Tensor values = AsTensor(elements, dtype, like);
  const Tensor candidates = Flatten(AsTensor(test_elements, dtype, like));
  Tensor found;
  if (candidates.numel() <= kFewCandidates) {
    found = Any(Eq(Unsqueeze(values, -1), candidates), Dims{-1});
  } else {
    const Tensor sorted = std::get<0>(Sort(candidates));
    const Tensor places = Flatten(Searchsorted(Slice(sorted, 0, 0, -1), values));
    found = Eq(View(Gather(sorted, 0, places), values.shape()), values);
  }
  return invert ? LogicalNot(found) : found;
}

Tensor Argwhere(const Tensor& input, std::optional<DType> dtype) {
  return Cast(Nonzero(input), dtype.value_or(DType::kInt64));
}

Tensor NonzeroStatic(const Tensor& input, int64_t size, int64_t fill_value) {
  Require(size >= 0, "the size cannot be negative, but got ", size);
  if (input.numel() == 0 || input.rank() == 0)
    return NewFull(input, {size, input.rank()}, fill_value, {DType::kInt64});
  const Tensor counts = Cumsum(Flatten(Cast(input, DType::kBool)), 0);
  const Tensor places = Searchsorted(counts, Iota(size, input), false, /*right=*/true);
  return MaskedFill(Stack(UnravelIndex(places, input.shape()), 1),
                    Unsqueeze(Eq(places, input.numel()), 1), fill_value);
}

bool IsNonzero(const Tensor& input) { return Item(Cast(input, DType::kBool)).To<bool>(); }

std::vector<Tensor> UnravelIndex(const Tensor& indices, const Dims& shape) {
  Require<kTypeError>(IsInteger(indices.dtype()), "expected integers, but got ", indices.dtype());
  Require<kValueError>(std::ranges::all_of(shape, [](int64_t size) { return size >= 0; }),
                       "the shape ", shape, " has a negative size");
  CheckedNumel(shape);
  std::vector<Tensor> coordinates;
  for (size_t d = 0; const int64_t stride : ContiguousStrides(shape))
    coordinates.push_back(Remainder(FloorDivide(Cast(indices, DType::kInt64), stride), shape[d++]));
  return coordinates;
}

Tensor Nms(const Tensor& boxes, const Tensor& scores, double iou_threshold) {
  Require(boxes.rank() == 2 && boxes.size(1) == 4 && scores.shape() == LeadingSizes(boxes, 1),
          "expected boxes [N, 4] and scores [N], but got ", boxes.shape(), " and ", scores.shape());
  RequireFloating(boxes);
  RequireValues(boxes);
  const Tensor order = Argsort(scores, 0, /*descending=*/true);
  const Tensor sorted = IndexSelect(Detach(boxes), 0, order);
  return MaskedSelect(order, ApplyOnHost(kNms, {sorted}, Attrs(NmsAttrs{iou_threshold}))[0]);
}

}  // namespace oneflow::ops
