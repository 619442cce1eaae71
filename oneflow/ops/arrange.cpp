#include "oneflow/ops/along.api.h"
#include "oneflow/ops/arrange.api.h"
#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

Tensor WithRank(Tensor tensor, int64_t rank) {
  while (tensor.rank() < rank) tensor = Unsqueeze(tensor, tensor.rank() == 2 ? 2 : 0);
  return tensor;
}

std::vector<Tensor> AllWithRank(TensorSpan tensors, int64_t rank) {
  std::vector<Tensor> result;
  for (const Tensor& tensor : tensors) result.push_back(WithRank(tensor, rank));
  return result;
}

TensorOrList OneOrAll(std::vector<Tensor> tensors) {
  if (tensors.size() == 1) return tensors[0];
  return tensors;
}

void RequireSome(TensorSpan tensors) { Require(!tensors.empty(), "expected at least one tensor"); }

std::vector<Tensor> EqualParts(const Tensor& input, int64_t sections, int64_t dim) {
  Require(sections > 0 && input.size(dim) % sections == 0, "a dimension of size ", input.size(dim),
          " cannot be cut into ", sections, " equal parts");
  return TensorSplitEvenly(input, sections, dim);
}

int64_t Horizontal(const Tensor& input) { return input.rank() > 1 ? 1 : 0; }

}  // namespace

TensorOrList AtLeastVectors(TensorSpan tensors) { return OneOrAll(AllWithRank(tensors, 1)); }
TensorOrList AtLeastMatrices(TensorSpan tensors) { return OneOrAll(AllWithRank(tensors, 2)); }
TensorOrList AtLeastCubes(TensorSpan tensors) { return OneOrAll(AllWithRank(tensors, 3)); }

Tensor Hstack(TensorSpan tensors) {
  RequireSome(tensors);
  return Cat(AllWithRank(tensors, 1), Horizontal(tensors[0]));
}

Tensor Vstack(TensorSpan tensors) {
  RequireSome(tensors);
  return Cat(AllWithRank(tensors, 2), 0);
}

Tensor Dstack(TensorSpan tensors) {
  RequireSome(tensors);
  return Cat(AllWithRank(tensors, 3), 2);
}

Tensor ColumnStack(TensorSpan tensors) {
  TensorList columns;
  for (const Tensor& tensor : tensors)
    columns.push_back(tensor.rank() > 1 ? tensor : Unsqueeze(AtLeast1d(tensor), 1));
  return Hstack(columns);
}

Tensor BlockDiag(TensorSpan tensors) {
  if (tensors.empty()) return Empty({1, 0});
  const std::vector<Tensor> blocks = AllWithRank(tensors, 2);
  int64_t width = 0;
  for (const Tensor& block : blocks) {
    Require(block.rank() == 2, "expected at most 2 dimensions, but got the shape ", block.shape());
    width = CheckedAdd(width, block.size(1));
  }
  TensorList bands;
  for (int64_t before = 0; const Tensor& block : blocks) {
    bands.push_back(Pad(block, {before, width - before - block.size(1)}));
    before += block.size(1);
  }
  return Cat(bands, 0);
}

std::vector<Tensor> TensorSplitEvenly(const Tensor& input, int64_t sections, int64_t dim) {
  RequireRank(input, 1);
  Require(sections > 0 && sections <= 1 << 24, "cannot cut a tensor into ", sections, " sections");
  Dims sizes(sections, input.size(dim) / sections);
  for (int64_t i = 0; i < input.size(dim) % sections; ++i) ++sizes[i];
  return Split(input, sizes, dim);
}

std::vector<Tensor> TensorSplit(const Tensor& input, const Dims& indices, int64_t dim) {
  RequireRank(input, 1);
  std::vector<Tensor> parts;
  for (int64_t start = 0; const int64_t stop : Joined(indices, {INT64_MAX}))
    parts.push_back(Slice(input, dim, std::exchange(start, stop), stop));
  return parts;
}

std::vector<Tensor> TensorSplitByTensor(const Tensor& input,
                                        const Tensor& tensor_indices_or_sections, int64_t dim) {
  const Tensor& numbers = tensor_indices_or_sections;
  Require(numbers.dtype() == DType::kInt64 && numbers.rank() <= 1,
          "expected an int64 number or vector, but got ", numbers.dtype(), " of shape ",
          numbers.shape());
  if (numbers.rank() == 0) return TensorSplitEvenly(input, Item(numbers).To<int64_t>(), dim);
  Dims indices;
  for (const Tensor& index : Unbind(numbers)) indices.push_back(Item(index).To<int64_t>());
  return TensorSplit(input, indices, dim);
}

std::vector<Tensor> HsplitEvenly(const Tensor& input, int64_t sections) {
  return EqualParts(input, sections, Horizontal(input));
}

std::vector<Tensor> Hsplit(const Tensor& input, const Dims& indices) {
  return TensorSplit(input, indices, Horizontal(input));
}

std::vector<Tensor> VsplitEvenly(const Tensor& input, int64_t sections) {
  RequireRank(input, 2);
  return EqualParts(input, sections, 0);
}

std::vector<Tensor> Vsplit(const Tensor& input, const Dims& indices) {
  RequireRank(input, 2);
  return TensorSplit(input, indices, 0);
}

std::vector<Tensor> DsplitEvenly(const Tensor& input, int64_t sections) {
  RequireRank(input, 3);
  return EqualParts(input, sections, 2);
}

std::vector<Tensor> Dsplit(const Tensor& input, const Dims& indices) {
  RequireRank(input, 3);
  return TensorSplit(input, indices, 2);
}

std::vector<Tensor> SplitWithSizes(const Tensor& input, const Dims& split_sizes, int64_t dim) {
  return Split(input, split_sizes, dim);
}

Tensor NarrowCopy(const Tensor& input, int64_t dim, int64_t start, int64_t length) {
  return Clone(Narrow(input, dim, start, length), MemoryFormat::kContiguous);
}

Tensor Ravel(const Tensor& input) { return View(Contiguous(input), {input.numel()}); }

Tensor Fliplr(const Tensor& input) {
  RequireRank(input, 2);
  return Flip(input, {1});
}

Tensor Flipud(const Tensor& input) {
  RequireRank(input, 1);
  return Flip(input, {0});
}

Tensor Rot90(const Tensor& input, int64_t k, const Dims& dims) {
  const int64_t rank = input.rank();
  const auto exists = [&](int64_t dim) { return dim >= -rank && dim < rank; };
  Require(dims.size() == 2 && exists(dims[0]) && exists(dims[1]), "expected two dimensions of ",
          input.shape(), ", but got ", dims);
  ToDimMask(dims, rank);
  const int64_t turns = k & 3;
  if (turns == 0) return Clone(input, MemoryFormat::kContiguous);
  if (turns == 2) return Flip(input, dims);
  return Transpose(Flip(input, {dims[turns == 1 ? 1 : 0]}), dims[0], dims[1]);
}

// Marks where each run ends, and counts the marks.
Tensor RepeatPositions(const Tensor& repeats, std::optional<int64_t> output_size) {
  Require(
      repeats.rank() == 1 && (repeats.dtype() == DType::kInt64 || repeats.dtype() == DType::kInt32),
      "expected an int64 or int32 vector of repeats, but got ", repeats.dtype(), " of shape ",
      repeats.shape());
  if (!output_size) RequireValues(repeats);
  RequireAll(Ge(repeats, 0), "no number of repeats may be negative");
  const int64_t total = output_size ? *output_size : Item(Sum(repeats)).To<int64_t>();
  RequireAll(Eq(Sum(repeats), total), "output_size must be the sum of the repeats");
  const Tensor marks = IndexAdd(NewZeros(repeats, {CheckedAdd(total, 1)}), 0,
                                Clamp(Cumsum(repeats, 0), 0, total), OnesLike(repeats));
  return Cumsum(Narrow(marks, 0, 0, total), 0, repeats.dtype());
}

Tensor RepeatInterleave(const Tensor& input, const Tensor& repeats, std::optional<int64_t> dim,
                        std::optional<int64_t> output_size) {
  const Tensor source = dim ? input : Flatten(input);
  const int64_t along = dim.value_or(0);
  Require(repeats.rank() <= 1 && (repeats.numel() == 1 || repeats.numel() == source.size(along)),
          "expected 1 or ", source.size(along), " repeats, but got the shape ", repeats.shape());
  return IndexSelect(source, along,
                     RepeatPositions(Expand(repeats, {source.size(along)}), output_size));
}

Tensor RepeatEach(const Tensor& input, int64_t repeats, std::optional<int64_t> dim,
                  std::optional<int64_t> output_size) {
  const Tensor source = dim ? input : Flatten(input);
  Require<kIndexError>(source.rank() > 0, "a 0-dim tensor has no dimension to repeat along");
  const int64_t along = WrapDim(dim.value_or(0), source.rank());
  Require(repeats >= 0, "the number of repeats cannot be negative, but got ", repeats);
  const int64_t total = CheckedMul(source.size(along), repeats);
  Require(output_size.value_or(total) == total, "output_size must be ", total);
  Dims shape = source.shape();
  shape.insert_at(along + 1, repeats);
  return Flatten(Clone(Expand(Unsqueeze(source, along + 1), shape), MemoryFormat::kContiguous),
                 along, along + 1);
}

Tensor DiagEmbed(const Tensor& input, int64_t offset, int64_t dim1, int64_t dim2) {
  Require<kIndexError>(input.rank() > 0, "expected at least one dimension, but got a 0-dim tensor");
  dim1 = WrapDim(dim1, input.rank() + 1);
  dim2 = WrapDim(dim2, input.rank() + 1);
  Require(dim1 != dim2, "the two dimensions must differ, but both are ", dim1);
  const int64_t size = CheckedAdd(input.size(-1), std::max(offset, CheckedMul(offset, -1)));
  Dims shape = LeadingSizes(input, 1);
  shape.insert_at(std::min(dim1, dim2), size);
  shape.insert_at(std::max(dim1, dim2), size);
  Tensor result = NewZeros(input, shape);
  CopyInPlace(Diagonal(result, offset, dim1, dim2), input);
  return result;
}

Tensor Diagflat(const Tensor& input, int64_t offset) { return Diag(Flatten(input), offset); }

Tensor BroadcastLike(const Tensor& input, const Tensor& like,
                     const std::optional<Dims>& broadcast_axes) {
  const DimMask axes = ToDimMask(broadcast_axes.value_or(Dims{}), like.rank());
  Tensor source = input;
  for (int64_t d = 0; d < like.rank() && input.rank() < like.rank(); ++d) {
    if (Contains(axes, d)) source = Unsqueeze(source, d);
  }
  return Clone(Expand(source, like.shape()), MemoryFormat::kContiguous);
}

Tensor ReshapeLike(const Tensor& input, const Tensor& like) { return ReshapeAs(input, like); }
Tensor IdentityOf(const Tensor& input) { return Clone(input); }

}  // namespace oneflow::ops
