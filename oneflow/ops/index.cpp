#include "oneflow/dispatch/interpreter.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/scatter.api.h"
#include "oneflow/ops/selection.h"
#include "oneflow/ops/subscript.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

// The count is an attribute, read beforehand, so that inference needs no data.
const OpExpr kNonzero{
    .name = "nonzero",
    .infer =
        [](InferContext& context) {
          context.Output({context.attrs.As<int64_t>(), context.inputs[0].rank()}, DType::kInt64);
        },
};

void RequireIndexType(const Tensor& index) {
  Require(index.dtype() == DType::kInt64 || index.dtype() == DType::kInt32 || index.numel() == 0,
          "the index must be int64 or int32, but got ", index.dtype());
}

// Raises unless `index` has the rank of `tensor` and is no larger, except along `free_dim`.
void RequireCovers(const Tensor& tensor, const char* name, const Tensor& index, int64_t free_dim) {
  bool covers = tensor.rank() == index.rank();
  for (int64_t d = 0; covers && d < index.rank(); ++d) {
    covers = d == free_dim || index.shape()[d] <= tensor.shape()[d];
  }
  Require(covers, "an index of shape ", index.shape(), " does not fit the ", name, " of shape ",
          tensor.shape());
}

Selection SelectAlong(const Tensor& input, int64_t dim, const Tensor& index) {
  RequireIndexType(index);
  RequireCovers(input, "input", index, dim);
  return Selection::Along(dim, index);
}

Selection SelectSlices(const Tensor& input, int64_t dim, const Tensor& index) {
  RequireIndexType(index);
  Require<kIndexError>(index.rank() <= 1, "the index must be a vector, but has shape ",
                       index.shape());
  Selection selection = Selection::Advanced(input.shape(), {dim}, {AtLeast1d(index)});
  selection.attrs.allow_negative = false;
  return selection;
}

// Runs a Put, which needs a dimension to index, on an input that may have none.
Tensor PutInto(const Tensor& input, const Dest& dest,
               FunctionRef<Tensor(const Tensor&, const Dest&)> put) {
  if (input.rank() > 0) return put(input, dest);
  return Deliver(dest, Squeeze(put(Unsqueeze(input, 0), {})));
}

Tensor ScatterInto(const Tensor& input, int64_t dim, const Tensor& index, const Operand& src,
                   bool accumulate, const Dest& dest) {
  dim = WrapDim(dim, input.rank());
  if (index.numel() == 0 && index.rank() != input.rank()) return Deliver(dest, Clone(input));
  return PutInto(input, dest, [&](const Tensor& self, const Dest& to) {
    Selection selection = SelectAlong(self, dim, AtLeast1d(index));
    selection.attrs.accumulate = accumulate;
    if (!src.is_tensor()) return Put(self, selection, NewFull(self, {}, src), to);
    Tensor values = AtLeast1d(src.tensor());
    RequireCovers(values, "source", selection.indices[0], -1);
    for (int64_t d = 0; d < values.rank(); ++d) {
      if (values.size(d) != selection.shape[d]) values = Narrow(values, d, 0, selection.shape[d]);
    }
    return Put(self, selection, values, to);
  });
}

}  // namespace

Tensor Gather(const Tensor& input, int64_t dim, const Tensor& index, bool sparse_grad) {
  Require<kNotImplementedError>(!sparse_grad, "there are no sparse gradients");
  dim = WrapDim(dim, input.rank());
  if (index.numel() == 0 && index.rank() != input.rank()) return NewEmpty(input, index.shape());
  const Tensor source = AtLeast1d(input);
  const Tensor result = Take(source, SelectAlong(source, dim, AtLeast1d(index)));
  return index.rank() == 0 ? Squeeze(result) : result;
}

Tensor Scatter(const Tensor& input, int64_t dim, const Tensor& index, const Operand& src,
               const Dest& dest) {
  return ScatterInto(input, dim, index, src, /*accumulate=*/false, dest);
}

Tensor ScatterValue(const Tensor& input, int64_t dim, const Tensor& index, const Scalar& value,
                    const Dest& dest) {
  return Scatter(input, dim, index, value, dest);
}

Tensor ScatterCombined(const Tensor& input, int64_t dim, const Tensor& index, const Operand& src,
                       std::string_view reduce) {
  if (reduce == "add") return ScatterInto(input, dim, index, src, /*accumulate=*/true, {});
  Require(reduce == "multiply", "reduce must be 'add' or 'multiply', but got '", reduce, "'");
  return ScatterReduce(input, dim, index,
                       src.is_tensor() ? src.tensor() : NewFull(input, index.shape(), src), "prod");
}

Tensor ScatterCombinedValue(const Tensor& input, int64_t dim, const Tensor& index,
                            const Scalar& value, std::string_view reduce) {
  return ScatterCombined(input, dim, index, value, reduce);
}

Tensor ScatterAdd(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src,
                  const Dest& dest) {
  return ScatterInto(input, dim, index, src, /*accumulate=*/true, dest);
}

Tensor IndexSelect(const Tensor& input, int64_t dim, const Tensor& index) {
  const Tensor source = AtLeast1d(input);
  const Tensor result = Take(source, SelectSlices(source, WrapDim(dim, input.rank()), index));
  return input.rank() == 0 ? View(result, Dims{}) : result;
}

Tensor IndexAdd(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                const Scalar& alpha, const Dest& dest) {
  dim = WrapDim(dim, input.rank());
  return PutInto(input, dest, [&](const Tensor& self, const Dest& to) {
    Selection selection = SelectSlices(self, dim, index);
    selection.attrs.accumulate = true;
    Require(AtLeast1d(source).shape() == selection.shape, "expected a source of shape ",
            selection.shape, ", but got ", source.shape());
    return Put(self, selection, alpha.Equals(1) ? source : Mul(source, alpha), to);
  });
}

Tensor IndexPut(const Tensor& input, TensorSpan indices, const Tensor& values, bool accumulate,
                const Dest& dest) {
  Require(values.dtype() == input.dtype(), "the values are ", values.dtype(), ", but the input is ",
          input.dtype());
  Tensor result = dest.in_place ? input : Clone(input);
  SetItem(result, std::vector<Subscript>(indices.begin(), indices.end()), values, accumulate);
  return result;
}

Tensor MaskedSelect(const Tensor& input, const Tensor& mask) {
  RequireMask(mask);
  const std::vector<Tensor> both = BroadcastTensors({input, mask});
  return GetItem(both[0], std::array{Subscript(both[1])});
}

Tensor Nonzero(const Tensor& input) {
  RequireValues(input);
  const Tensor mask = Cast(input, DType::kBool);
  return Apply(kNonzero, {mask}, Attrs(Item(Sum(mask)).To<int64_t>()));
}

TensorOrList NonzeroAs(const Tensor& input, bool as_tuple) {
  if (as_tuple) return Unbind(Nonzero(AtLeast1d(input)), 1);
  return Nonzero(input);
}

Tensor OneHot(const Tensor& tensor, int64_t num_classes) {
  Require(tensor.dtype() == DType::kInt64, "the labels must be int64, but got ", tensor.dtype());
  if (num_classes == -1) {
    Require(tensor.numel() > 0, "cannot infer the number of classes from no labels");
    num_classes = CheckedAdd(std::max<int64_t>(Item(MaxOfAll(tensor)).To<int64_t>(), 0), 1);
  }
  Dims shape = tensor.shape();
  shape.push_back(num_classes);
  const Tensor result = NewZeros(tensor, shape);
  Require(num_classes > 0, "the number of classes must be positive, but got ", num_classes);
  return Scatter(result, -1, Unsqueeze(tensor, -1), 1, Dest::InPlace(result));
}

}  // namespace oneflow::ops
