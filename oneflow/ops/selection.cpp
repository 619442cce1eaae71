#include "oneflow/ops/selection.h"

#include "oneflow/dispatch/interpreter.h"
#include "oneflow/ops/complex.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

Attrs ToAttrs(const Selection& selection) {
  return Attrs(selection.attrs, selection.shape, selection.walks, selection.indexed_dims);
}

Selection SavedSelection(const GradContext& context, size_t first_index) {
  const Attrs& attrs = context.attrs();
  Selection selection{attrs.List(0), attrs.List(1), attrs.List(2), {}, attrs.As<IndexAttrs>()};
  for (size_t i = first_index; i < context.num_inputs(); ++i) {
    selection.indices.push_back(context.input(i));
  }
  return selection;
}

const OpExpr kTake{
    .name = "take",
    .infer =
        [](InferContext& context) {
          context.Output(context.attrs.List(0), context.inputs[0].dtype());
        },
    .grad =
        [](GradContext& context) {
          Selection selection = SavedSelection(context, 1);
          selection.attrs.accumulate = true;
          const Tensor zeros =
              Zeros(context.input_meta(0).shape, TensorOptions::Like(context.grad()));
          context.Set(0, Put(zeros, selection, context.grad(), Dest::InPlace(zeros)));
        },
    .saves = {SaveInputsFrom(1)},
};

const OpExpr kPut{
    .name = "put",
    .infer =
        [](InferContext& context) {
          const Tensor& self = context.inputs[0];
          const Tensor& values = context.inputs[1];
          const Dims shape = context.attrs.List(0);
          CheckedNumel(shape);
          Require(IsBroadcastableTo(values.shape(), shape), "values of shape ", values.shape(),
                  " cannot be broadcast to the selected shape ", shape);
          Require(values.dtype() == self.dtype(), "the values are ", values.dtype(),
                  ", but the tensor that receives them is ", self.dtype());
          context.Output(self.shape(), self.dtype());
        },
    .grad =
        [](GradContext& context) {
          const Selection selection = SavedSelection(context, 2);
          const Tensor& grad = context.grad();
          if (context.needs(1)) context.Set(1, Take(grad, selection));
          if (!context.needs(0)) return;
          context.Set(0, selection.attrs.accumulate
                             ? grad
                             : Put(grad, selection, Zeros({}, TensorOptions::Like(grad))));
        },
    .saves = {SaveInputsFrom(2), SaveInputsFrom(2)},
};

// Local indices may stay on the CPU when the tensor is elsewhere, or global.
void AppendIndices(TensorList& inputs, const Selection& selection) {
  const Device device = inputs[0].device();
  for (const Tensor& index : selection.indices) {
    inputs.push_back(index.device() == Device{} ? To(index, {.device = device}) : index);
  }
}

// The same elements of a complex tensor of this rank, as pairs.
Selection OfPairs(Selection selection, int64_t rank) {
  selection.shape.push_back(2);
  selection.walks.push_back(rank);
  for (Tensor& index : selection.indices) index = Unsqueeze(index, -1);
  return selection;
}

}  // namespace

Selection Selection::Advanced(const Dims& source_shape, const Dims& dims, TensorSpan indices) {
  Dims index_shape;
  for (const Tensor& index : indices) {
    try {
      index_shape = BroadcastShapes(index_shape, index.shape());
    } catch (const Error& error) {
      Fail<kIndexError>("the index tensors do not fit together: ", error.what());
    }
  }
  Selection selection{.indexed_dims = dims, .attrs = {.allow_negative = true}};
  for (int64_t dim = 0; dim < source_shape.ssize(); ++dim) {
    if (std::ranges::find(dims, dim) != dims.end()) continue;
    selection.shape.push_back(source_shape[dim]);
    selection.walks.push_back(dim);
  }
  const bool adjacent = dims.back() - dims[0] == dims.ssize() - 1;
  const int64_t first = adjacent ? dims[0] : 0;
  const int64_t trailing = selection.shape.ssize() - first;
  for (int64_t i = 0; i < index_shape.ssize(); ++i) {
    selection.shape.insert_at(first + i, index_shape[i]);
    selection.walks.insert_at(first + i, -1);
  }
  for (const Tensor& index : indices) {
    Dims shape = index.shape();
    shape.resize(index.rank() + trailing, 1);
    selection.indices.push_back(View(Cast(index, DType::kInt64), shape));
  }
  return selection;
}

Selection Selection::Along(int64_t dim, const Tensor& index) {
  Selection selection{index.shape(), {}, {dim}, {Cast(index, DType::kInt64)}};
  selection.attrs.error = ErrorKind::kRuntime;
  for (int64_t d = 0; d < index.rank(); ++d) selection.walks.push_back(d == dim ? -1 : d);
  return selection;
}

Tensor Take(const Tensor& source, const Selection& selection) {
  if (IsComplex(source.dtype()))
    return FromPairs(Take(ViewAsReal(source), OfPairs(selection, source.rank())));
  TensorList inputs{source};
  AppendIndices(inputs, selection);
  return Apply(kTake, inputs, ToAttrs(selection));
}

Tensor Put(const Tensor& self, const Selection& selection, const Tensor& values, const Dest& dest) {
  if (IsComplex(self.dtype()) && values.dtype() == self.dtype()) {
    const Tensor pairs = ViewAsReal(self);
    const Tensor result = Put(pairs, OfPairs(selection, self.rank()), ViewAsReal(values),
                              dest.in_place ? Dest::InPlace(pairs) : Dest{});
    return dest.in_place ? self : Deliver(dest, FromPairs(result));
  }
  TensorList inputs{self, values};
  AppendIndices(inputs, selection);
  if (!dest.in_place) return Deliver(dest, Apply(kPut, inputs, ToAttrs(selection)));
  // Unlike a pointwise kernel, this one would read elements that it has already overwritten.
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (inputs[i].is(self)) inputs[i] = Clone(self);
  }
  return Apply(kPut, inputs, ToAttrs(selection), &self);
}

}  // namespace oneflow::ops
