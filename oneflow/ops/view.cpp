#include "oneflow/ops/view.h"

#include <numeric>

#include "oneflow/dispatch/interpreter.h"
#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/view_primitives.h"

namespace oneflow::ops {
namespace {

// `shape` with its -1, if it has one, replaced so that it has `numel` elements.
Dims ResolveShape(const Dims& shape, int64_t numel) {
  Dims result = shape;
  int64_t* const open = std::ranges::find(result, -1);
  if (open != result.end()) {
    *open = 1;
    Require(std::find(open, result.end(), -1) == result.end(), "only one size can be -1, but got ",
            shape);
    const int64_t known = CheckedNumel(result);
    Require(known > 0, "the -1 in the shape ", shape, " is ambiguous, as another size is 0");
    *open = numel / known;
  }
  Require(CheckedNumel(result) == numel, "the shape ", shape, " is invalid for ", numel,
          " elements");
  return result;
}

Dims IdentityOrder(int64_t rank) {
  Dims order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

// A dimension to cut along, which a 0-dim tensor lacks.
template <ErrorKind kKind = ErrorKind::kRuntime>
int64_t CuttableDim(const Tensor& input, int64_t dim) {
  Require<kKind>(input.rank() > 0, "expected at least one dimension, but got a 0-dim tensor");
  return WrapDim(dim, input.rank());
}

// Each piece is a tensor with some hundred bytes of metadata, even if it has no elements.
void RequireFewPieces(int64_t count) {
  Require(count <= int64_t{1} << 24, "cannot cut a tensor into ", count, " pieces");
}

std::vector<Tensor> ApplyToParts(const OpExpr& op, const Tensor& input, const Attrs& attrs) {
  const TensorList parts = ApplyAll({op, {input}, attrs});
  return {parts.begin(), parts.end()};
}

}  // namespace

Tensor Alias(const Tensor& input) { return Apply(kSqueezeView, {input}, Attrs(DimMask{0})); }

Tensor View(const Tensor& input, const Dims& size) {
  return Apply(kReshapeView, {input}, Attrs(ResolveShape(size, input.numel())));
}

Tensor ViewDType(const Tensor& input, DType dtype) {
  return dtype == input.dtype() ? Alias(input) : Apply(kDTypeView, {input}, Attrs(Word(dtype)));
}

Tensor ViewAs(const Tensor& input, const Tensor& other) { return View(input, other.shape()); }

Tensor Reshape(const Tensor& input, const Dims& shape) {
  const Dims resolved = ResolveShape(shape, input.numel());
  const bool viewable =
      input.is_contiguous() || ReshapedStrides(input.shape(), input.strides(), resolved);
  return Apply(kReshapeView, {viewable ? input : Contiguous(input)}, Attrs(resolved));
}

Tensor ReshapeAs(const Tensor& input, const Tensor& other) { return Reshape(input, other.shape()); }

Tensor Flatten(const Tensor& input, int64_t start_dim, int64_t end_dim) {
  const int64_t first = WrapDim(start_dim, input.rank());
  const int64_t last = WrapDim(end_dim, input.rank());
  Require(first <= last, "start_dim (", start_dim, ") cannot come after end_dim (", end_dim, ")");
  if (input.rank() == 0) return Reshape(input, {1});
  if (first == last) return input;
  Dims shape = input.shape();
  for (int64_t dim = last; dim > first; --dim) {
    shape[dim - 1] *= shape[dim];
    shape.erase_at(dim);
  }
  return Reshape(input, shape);
}

Tensor Unflatten(const Tensor& input, int64_t dim, const Dims& sizes) {
  dim = CuttableDim(input, dim);
  Require(!sizes.empty(), "sizes cannot be empty");
  const Dims inner = ResolveShape(sizes, input.size(dim));
  Dims shape(input.shape().begin(), input.shape().begin() + dim);
  shape.append(inner.begin(), inner.end());
  shape.append(input.shape().begin() + dim + 1, input.shape().end());
  return View(input, shape);
}

Tensor Squeeze(const Tensor& input, const std::optional<Dims>& dim) {
  return Apply(kSqueezeView, {input}, Attrs(dim ? ToDimMask(*dim, input.rank()) : ~DimMask{0}));
}

Tensor Unsqueeze(const Tensor& input, int64_t dim) {
  return Apply(kUnsqueezeView, {input}, Attrs(DimAttrs{WrapDim(dim, input.rank() + 1)}));
}

Tensor Permute(const Tensor& input, const Dims& dims) {
  Require(dims.ssize() == input.rank(), "the order ", dims, " does not fit a tensor of shape ",
          input.shape());
  ToDimMask(dims, input.rank());
  Dims order = dims;
  for (int64_t& dim : order) dim = WrapDim(dim, input.rank());
  return Apply(kPermuteView, {input}, Attrs(order));
}

Tensor Transpose(const Tensor& input, int64_t dim0, int64_t dim1) {
  dim0 = WrapDim(dim0, input.rank());
  dim1 = WrapDim(dim1, input.rank());
  Dims order = IdentityOrder(input.rank());
  if (dim0 != dim1) std::swap(order[dim0], order[dim1]);
  return Apply(kPermuteView, {input}, Attrs(order));
}

Tensor MatrixTranspose(const Tensor& input) {
  Require(input.rank() <= 2, "expected at most 2 dimensions, but got the shape ", input.shape());
  return Transpose(input, 0, -1);
}

Tensor Movedim(const Tensor& input, const Dims& source, const Dims& destination) {
  const int64_t rank = input.rank();
  Require(source.size() == destination.size(), "source ", source, " and destination ", destination,
          " differ in length");
  const DimMask moved = ToDimMask(source, rank);
  const DimMask taken = ToDimMask(destination, rank);
  if (rank == 0) return Alias(input);
  Dims order(rank);
  for (size_t i = 0; i < source.size(); ++i) order[WrapDim(destination[i], rank)] = source[i];
  for (int64_t dim = 0, next = 0; dim < rank; ++dim) {
    if (Contains(taken, dim)) continue;
    while (Contains(moved, next)) ++next;
    order[dim] = next++;
  }
  return Permute(input, order);
}

Tensor Expand(const Tensor& input, const Dims& size) {
  Dims shape = size;
  const int64_t lead = size.ssize() - input.rank();
  for (int64_t dim = 0; lead >= 0 && dim < input.rank(); ++dim) {
    if (shape[lead + dim] == -1) shape[lead + dim] = input.shape()[dim];
  }
  return Apply(kExpandView, {input}, Attrs(shape));
}

Tensor ExpandAs(const Tensor& input, const Tensor& other) { return Expand(input, other.shape()); }
Tensor BroadcastTo(const Tensor& input, const Dims& size) { return Expand(input, size); }

std::vector<Tensor> BroadcastTensors(TensorSpan tensors) {
  Dims shape;
  for (const Tensor& tensor : tensors) shape = BroadcastShapes(shape, tensor.shape());
  std::vector<Tensor> result;
  for (const Tensor& tensor : tensors) result.push_back(Expand(tensor, shape));
  return result;
}

Tensor Select(const Tensor& input, int64_t dim, int64_t index) {
  dim = CuttableDim<kIndexError>(input, dim);
  const int64_t size = input.shape()[dim];
  Require<kIndexError>(index >= -size && index < size, "index ", index,
                       " is out of bounds for dimension ", dim, " with size ", size);
  return Apply(kSelectView, {input}, Attrs(SliceAttrs{dim, index < 0 ? index + size : index}));
}

Tensor Slice(const Tensor& input, int64_t dim, int64_t start, int64_t stop, int64_t step) {
  dim = CuttableDim<kIndexError>(input, dim);
  Require<kValueError>(step > 0, "a slice's step must be positive, but got ", step);
  const int64_t size = input.shape()[dim];
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, size);
  stop = std::clamp<int64_t>(stop < 0 ? stop + size : stop, start, size);
  return Apply(kSliceView, {input},
               Attrs(SliceAttrs{dim, start, CeilDiv(stop - start, step), step}));
}

Tensor Narrow(const Tensor& input, int64_t dim, int64_t start, int64_t length) {
  dim = CuttableDim(input, dim);
  const int64_t size = input.shape()[dim];
  Require<kIndexError>(start >= -size && start <= size, "start ", start,
                       " is out of bounds for dimension ", dim, " with size ", size);
  if (start < 0) start += size;
  Require(length >= 0 && length <= size - start, "length ", length, " from ", start,
          " does not fit dimension ", dim, " with size ", size);
  return Apply(kSliceView, {input}, Attrs(SliceAttrs{dim, start, length}));
}

std::vector<Tensor> Split(const Tensor& input, const Dims& split_size_or_sections, int64_t dim) {
  dim = CuttableDim(input, dim);
  const Dims& sizes = split_size_or_sections;
  int64_t total = 0;
  for (const int64_t size : sizes) {
    Require(size >= 0, "the sizes ", sizes, " cannot be negative");
    total = CheckedAdd(total, size);
  }
  Require(total == input.size(dim), "the sizes ", sizes, " do not add up to ", input.size(dim),
          ", the size of dimension ", dim);
  return ApplyToParts(kSplitView, input, Attrs(DimAttrs{dim}, sizes));
}

std::vector<Tensor> SplitEvenly(const Tensor& input, int64_t split_size_or_sections, int64_t dim) {
  const int64_t piece = split_size_or_sections;
  const int64_t size = input.size(CuttableDim(input, dim));
  Require(piece > 0 || (piece == 0 && size == 0), "cannot cut a dimension of size ", size,
          " into pieces of ", piece);
  const int64_t count = size == 0 ? 1 : CeilDiv(size, piece);
  RequireFewPieces(count);
  Dims sizes(count, piece);
  sizes.back() = size - piece * (count - 1);
  return Split(input, sizes, dim);
}

std::vector<Tensor> Chunk(const Tensor& input, int64_t chunks, int64_t dim) {
  Require(chunks > 0, "the number of chunks must be positive, but got ", chunks);
  const int64_t size = input.size(CuttableDim(input, dim));
  if (size > 0) return SplitEvenly(input, CeilDiv(size, chunks), dim);
  RequireFewPieces(chunks);
  return Split(input, Dims(chunks, 0), dim);
}

std::vector<Tensor> Unbind(const Tensor& input, int64_t dim) {
  dim = CuttableDim<kIndexError>(input, dim);
  RequireFewPieces(input.size(dim));
  return ApplyToParts(kUnbindView, input, Attrs(DimAttrs{dim}));
}

Tensor Diagonal(const Tensor& input, int64_t offset, int64_t dim1, int64_t dim2) {
  dim1 = WrapDim(dim1, input.rank());
  dim2 = WrapDim(dim2, input.rank());
  Require(dim1 != dim2, "the two dimensions must differ, but both are ", dim1);
  return Apply(kDiagonalView, {input}, Attrs(DiagonalAttrs{offset, dim1, dim2}));
}

Tensor Unfold(const Tensor& input, int64_t dimension, int64_t size, int64_t step) {
  const int64_t dim = WrapDim(dimension, input.rank());
  Require(size >= 0 && size <= input.size(dim) && step > 0, "windows of size ", size, " and step ",
          step, " do not fit dimension ", dim, " with size ", input.size(dim));
  return Apply(kUnfoldView, {input}, Attrs(UnfoldAttrs{dim, size, step}));
}

Tensor AsStrided(const Tensor& input, const Dims& size, const Dims& stride,
                 std::optional<int64_t> storage_offset) {
  const int64_t relative = storage_offset ? *storage_offset - input.offset() : 0;
  return Apply(kAsStridedView, {input}, Attrs(AsStridedAttrs{relative}, size, stride));
}

Tensor Detach(const Tensor& input) { return input.Detached(); }

}  // namespace oneflow::ops
