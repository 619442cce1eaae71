#include <algorithm>

#include "oneflow/dispatch/interpreter.h"
#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/autocast.h"
#include "oneflow/ops/complex.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/result_layout.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

// `tensor([])` may be joined with tensors of any shape.
bool IsPlaceholder(const Dims& shape) { return shape.size() == 1 && shape[0] == 0; }

const Tensor& FirstWithShape(TensorSpan tensors) {
  const auto found =
      std::ranges::find_if(tensors, [](const Tensor& t) { return !IsPlaceholder(t.shape()); });
  return found == tensors.end() ? tensors[0] : *found;
}

void InferCat(InferContext& context) {
  const int64_t dim = context.attrs.As<AlongAttrs>().dim;
  const Tensor& first = FirstWithShape(context.inputs);
  Dims shape = first.shape();
  DType dtype = first.dtype();
  MemoryFormat format = FormatOf(first);
  int64_t total = 0;
  for (size_t i = 0; i < context.inputs.size(); ++i) {
    const Tensor& input = context.inputs[i];
    dtype = PromoteTypes(dtype, input.dtype());
    if (FormatOf(input) != format) format = MemoryFormat::kContiguous;
    if (IsPlaceholder(input.shape())) continue;
    if (input.rank() == first.rank()) shape[dim] = input.shape()[dim];
    Require(input.shape() == shape, "shapes must match except in dimension ", dim, ", but got ",
            first.shape(), " and, at position ", i, ", ", input.shape());
    total = CheckedAdd(total, shape[dim]);
  }
  shape[dim] = total;
  context.Output(shape, StridesFor(shape, format), dtype);
}

void CatGrad(GradContext& context) {
  const int64_t dim = context.attrs().As<AlongAttrs>().dim;
  const std::vector<Tensor> pieces = Split(context.grad(), context.attrs().List(), dim);
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (!context.needs(i)) continue;
    context.Set(i, IsPlaceholder(context.input_meta(i).shape) ? Flatten(pieces[i]) : pieces[i]);
  }
}

const OpExpr kCat{.name = "cat", .infer = InferCat, .grad = CatGrad};

Tensor Positions(int64_t start, int64_t end, const Tensor& like, int64_t step = 1) {
  return Arange(start, end, step, {DType::kInt64, like.device()});
}

// For each position of a padded dimension, the input position that it shows.
Tensor PadSources(const Tensor& input, int64_t dim, int64_t before, int64_t after,
                  std::string_view mode) {
  const int64_t size = input.size(dim);
  const int64_t end = CheckedAdd(size, after);
  Require(size > 0 && CheckedAdd(end, before) > 0, "padding by (", before, ", ", after,
          ") needs and must leave at least one element in dimension ", dim, " of ", input.shape());
  const Tensor positions = Positions(-before, end, input);
  if (mode == "replicate") return Clamp(positions, 0, size - 1);
  // Circular padding wraps around what is left after cropping.
  const int64_t cropped = std::max<int64_t>(-before, 0);
  const int64_t most = mode == "reflect" ? size - 1 : size - cropped + std::min<int64_t>(after, 0);
  Require(before <= most && after <= most, mode, " padding of dimension ", dim, " of ",
          input.shape(), " can be at most ", most, ", but got (", before, ", ", after, ")");
  if (mode == "circular") return Add(Remainder(Sub(positions, cropped), most), cropped);
  return Sub(size - 1, Abs(Sub(size - 1, Abs(positions))));
}

Tensor PadWithConstant(const Tensor& input, const Dims& pad, double value) {
  Dims shape = input.shape();
  for (size_t i = 0; i < pad.size(); i += 2) {
    int64_t& size = shape[input.rank() - 1 - i / 2];
    size = CheckedAdd(size, CheckedAdd(pad[i], pad[i + 1]));
  }
  const bool only_crops = std::ranges::all_of(pad, [](int64_t amount) { return amount <= 0; });
  Tensor result =
      only_crops ? Tensor()
                 : FillInPlace(Empty(shape, TensorOptions::Like(input), FormatOf(input)), value);
  Tensor source = input;
  Tensor target = result;
  for (size_t i = 0; i < pad.size(); i += 2) {
    const int64_t dim = input.rank() - 1 - static_cast<int64_t>(i / 2);
    // Negative padding crops.
    const int64_t cropped = std::max<int64_t>(-pad[i], 0);
    const int64_t kept = input.size(dim) - cropped + std::min<int64_t>(pad[i + 1], 0);
    Require(kept >= 0, "the padding ", pad, " crops more than the shape ", input.shape(), " has");
    source = Narrow(source, dim, cropped, kept);
    if (target) target = Narrow(target, dim, std::max<int64_t>(pad[i], 0), kept);
  }
  if (only_crops) return Clone(source);
  CopyInPlace(target, source);
  return result;
}

// For each element of the last two dimensions, whether it lies above that diagonal, or below.
Tensor BeyondDiagonal(const Tensor& input, int64_t diagonal, bool above) {
  RequireMatrices(input);
  const int64_t rows = input.size(-2);
  const int64_t columns = input.size(-1);
  const int64_t first = std::clamp(diagonal, -rows, columns);
  // Floats compare several times as fast, and count exactly up to here.
  const TensorOptions options{CheckedAdd(rows, columns) < 1 << 24 ? DType::kFloat32 : DType::kInt64,
                              input.device()};
  const Tensor positions = Arange(0, columns, 1, options);
  const Tensor crossings = Unsqueeze(Arange(first, first + rows, 1, options), 1);
  return above ? Gt(positions, crossings) : Lt(positions, crossings);
}

}  // namespace

Tensor Cat(TensorSpan tensors, int64_t dim) {
  Require<kValueError>(!tensors.empty(), "expected at least one tensor");
  const Tensor& first = FirstWithShape(tensors);
  Require(first.rank() > 0, "0-dim tensors cannot be joined. Use stack()");
  dim = IsPlaceholder(first.shape()) ? 0 : WrapDim(dim, first.rank());
  if (std::ranges::any_of(tensors, IsComplex, &Tensor::dtype)) {
    TensorList pairs;
    for (const Tensor& tensor : tensors) {
      const bool left_out = IsPlaceholder(tensor.shape()) && first.rank() > 1;
      pairs.push_back(left_out ? Flatten(PairsOf(tensor)) : PairsOf(tensor));
    }
    return FromPairs(Cat(pairs, dim));
  }
  Dims sizes;
  for (const Tensor& tensor : tensors) sizes.push_back(dim < tensor.rank() ? tensor.size(dim) : 0);
  return Apply(kCat, tensors, Attrs(AlongAttrs{dim}, sizes));
}

Tensor Stack(TensorSpan tensors, int64_t dim) {
  Require(!tensors.empty(), "expected at least one tensor");
  const Tensor& first = tensors[0];
  dim = WrapDim(dim, first.rank() + 1);
  for (size_t i = 0; i < tensors.size(); ++i) {
    Require(tensors[i].shape() == first.shape(), "all shapes must be equal, but got ",
            first.shape(), " and, at position ", i, ", ", tensors[i].shape());
  }
  // Splitting a joined dimension takes one view, where a new dimension takes one for each tensor.
  if (dim < first.rank())
    return Unflatten(Cat(tensors, dim), dim, {std::ssize(tensors), first.size(dim)});
  std::vector<Tensor> pieces;
  pieces.reserve(tensors.size());
  for (const Tensor& tensor : tensors) pieces.push_back(Unsqueeze(tensor, dim));
  return Cat(pieces, dim);
}

Tensor Repeat(const Tensor& input, const Dims& repeats) {
  const int64_t lead = repeats.ssize() - input.rank();
  Require(lead >= 0, "the repeats ", repeats, " are fewer than the dimensions of ", input.shape());
  // Each dimension is preceded by one that counts its copies.
  Dims single;
  Dims copies;
  Dims shape;
  for (int64_t d = 0; d < repeats.ssize(); ++d) {
    const int64_t size = d < lead ? 1 : input.shape()[d - lead];
    Require(repeats[d] >= 0, "the repeats ", repeats, " cannot be negative");
    single.push_back(1);
    single.push_back(size);
    copies.push_back(repeats[d]);
    copies.push_back(size);
    shape.push_back(CheckedMul(repeats[d], size));
  }
  return View(Clone(Expand(View(input, single), copies), MemoryFormat::kContiguous), shape);
}

Tensor Tile(const Tensor& input, const Dims& dims) {
  Dims repeats = dims;
  while (repeats.ssize() < input.rank()) repeats.insert_at(0, 1);
  return Repeat(input, repeats);
}

Tensor Flip(const Tensor& input, const Dims& dims) {
  const DimMask mask = ToDimMask(dims, input.rank());
  Tensor result = input;
  for (int64_t dim = 0; dim < input.rank(); ++dim) {
    if (!Contains(mask, dim)) continue;
    result = IndexSelect(result, dim, Positions(input.size(dim) - 1, -1, input, -1));
  }
  return result.is(input) ? Clone(input) : WithStrides(result, StridesLike(input));
}

Tensor Roll(const Tensor& input, const Dims& shifts, const std::optional<Dims>& dims) {
  const bool flat = !dims || dims->empty();
  Require(shifts.size() == (flat ? 1 : dims->size()),
          "expected one shift for each dimension, but got ", shifts, " for ",
          dims.value_or(Dims{}));
  if (flat) return View(Roll(Flatten(input), shifts, Dims{0}), input.shape());
  Tensor result = input;
  for (size_t i = 0; i < shifts.size(); ++i) {
    const int64_t dim = (*dims)[i];
    const int64_t size = input.size(dim);
    const int64_t cut = size == 0 ? 0 : -(shifts[i] % size);
    result = Cat({Slice(result, dim, cut, size), Slice(result, dim, 0, cut)}, dim);
  }
  return result;
}

Tensor Pad(const Tensor& input, const Dims& pad, std::string_view mode,
           std::optional<double> value) {
  Require(pad.size() % 2 == 0 && pad.ssize() <= 2 * input.rank(),
          "expected two numbers for each padded dimension of ", input.shape(), ", but got ", pad);
  if (mode == "constant") return PadWithConstant(input, pad, value.value_or(0));
  Require<kNotImplementedError>(
      mode == "reflect" || mode == "replicate" || mode == "circular",
      "mode must be 'constant', 'reflect', 'replicate' or 'circular', but got '", mode, "'");
  Require(value.value_or(0) == 0, "only constant padding takes a value");
  Tensor result = mode == "circular" ? input : Autocast(input, AutocastPolicy::kFloat32);
  if (pad.empty()) return Clone(result);
  for (size_t i = 0; i < pad.size(); i += 2) {
    const int64_t dim = input.rank() - 1 - static_cast<int64_t>(i / 2);
    result = IndexSelect(result, dim, PadSources(input, dim, pad[i], pad[i + 1], mode));
  }
  return mode == "circular" ? result : Contiguous(result, FormatOf(input));
}

Tensor Tril(const Tensor& input, int64_t diagonal) {
  return MaskedFill(input, BeyondDiagonal(input, diagonal, /*above=*/true), 0);
}

Tensor Triu(const Tensor& input, int64_t diagonal) {
  return MaskedFill(input, BeyondDiagonal(input, diagonal, /*above=*/false), 0);
}

Tensor Diag(const Tensor& input, int64_t diagonal) {
  if (input.rank() == 2) return Clone(Diagonal(input, diagonal), MemoryFormat::kContiguous);
  Require(input.rank() == 1, "expected a vector or a matrix, but got the shape ", input.shape());
  const int64_t size = CheckedAdd(input.size(0), std::max(diagonal, CheckedMul(diagonal, -1)));
  Tensor result = NewZeros(input, {size, size});
  CopyInPlace(Diagonal(result, diagonal), input);
  return result;
}

}  // namespace oneflow::ops
