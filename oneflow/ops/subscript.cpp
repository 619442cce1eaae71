#include "oneflow/ops/subscript.h"

#include <algorithm>

#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/selection.h"
#include "oneflow/ops/traced_positions.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

bool IsMask(const Tensor& index) {
  return index.dtype() == DType::kBool || index.dtype() == DType::kUInt8;
}

int64_t DimsConsumed(const Subscript& subscript) {
  if (const auto* index = std::get_if<Tensor>(&subscript))
    return IsMask(*index) ? index->rank() : 1;
  return std::holds_alternative<int64_t>(subscript) ||
         std::holds_alternative<SliceIndex>(subscript);
}

// A subscript, split into the view that its integers and slices make, and the tensors that go on
// to choose from that view.
class Resolved {
 public:
  Resolved(const Tensor& input, std::span<const Subscript> subscripts) : view(input) {
    int64_t spare = input.rank();
    for (const Subscript& subscript : subscripts) spare -= DimsConsumed(subscript);
    Require<kIndexError>(spare >= 0, "too many indices for a tensor of shape ", input.shape());
    for (const Subscript& subscript : subscripts) {
      if (const auto* position = std::get_if<int64_t>(&subscript)) {
        view = Select(view, dim_, *position);
      } else if (const auto* slice = std::get_if<SliceIndex>(&subscript)) {
        const bool whole = slice->start == 0 && slice->stop >= view.size(dim_) && slice->step == 1;
        if (!whole) view = Slice(view, dim_, slice->start, slice->stop, slice->step);
        ++dim_;
      } else if (const auto* index = std::get_if<Tensor>(&subscript)) {
        AddTensor(*index);
      } else if (std::holds_alternative<NewAxis>(subscript)) {
        view = Unsqueeze(view, dim_++);
      } else {
        dim_ += std::exchange(spare, 0);
      }
    }
  }

  Selection ToSelection() const {
    Dims dims;
    TensorList indices;
    for (size_t i = 0; i < tensors.size(); ++i) {
      const Tensor& tensor = tensors[i];
      const std::vector<Tensor> columns = IsMask(tensor) ? Where(tensor) : std::vector{tensor};
      for (int64_t dim = first_dims[i]; const Tensor& column : columns) {
        dims.push_back(dim++);
        indices.push_back(column);
      }
    }
    // A traced position stands in for an integer, which would take no part in the dimensions'
    // order.
    const auto positions = std::ranges::count(indices, 0, &Tensor::rank);
    if (Tracing() && positions > 0 && positions < indices.ssize() &&
        dims.back() - dims[0] >= dims.ssize()) {
      FailTracing(
          "a 0-dim index that is apart from other index tensors cannot be traced. Index in two "
          "steps");
    }
    return Selection::Advanced(view.shape(), dims, indices);
  }

  Tensor view;
  TensorList tensors;
  Dims first_dims;  // Where in `view` each of `tensors` starts.

 private:
  void AddTensor(Tensor index) {
    Require<kIndexError>(!IsInexact(index.dtype()),
                         "a tensor used as an index must hold integers or bools, but got ",
                         index.dtype());
    if (index.rank() == 0 && IsMask(index)) {
      view = Unsqueeze(view, dim_);
      index = Unsqueeze(index, 0);
    } else if (index.rank() == 0 && !index.device().is_meta() && index.storage().is_readable()) {
      view = Select(view, dim_, Item(index).To<int64_t>());
      return;
    }
    const int64_t width = DimsConsumed(index);
    Require<kIndexError>(!IsMask(index) || std::equal(index.shape().begin(), index.shape().end(),
                                                      &view.shape()[dim_]),
                         "a mask of shape ", index.shape(), " does not match the shape ",
                         view.shape(), " at dimension ", dim_);
    tensors.push_back(index);
    first_dims.push_back(dim_);
    dim_ += width;
  }

  int64_t dim_ = 0;
};

// As in NumPy, an assigned value may have extra leading dimensions of size 1.
Tensor DropLeadingOnes(Tensor value, int64_t rank) {
  while (value.rank() > rank && value.size(0) == 1) value = Select(value, 0, 0);
  return value;
}

}  // namespace

Tensor GetItem(const Tensor& input, std::span<const Subscript> subscripts) {
  Resolved resolved(input, subscripts);
  if (resolved.tensors.empty())
    return resolved.view.is(input) ? Alias(input) : std::move(resolved.view);
  Tensor taken = Take(resolved.view, resolved.ToSelection());
  if (std::ranges::all_of(resolved.tensors, [](const Tensor& index) { return index.rank() == 0; }))
    TracedPositions::NoteCopy(taken, input);
  return taken;
}

void SetItem(const Tensor& input, std::span<const Subscript> subscripts, const Operand& value,
             bool accumulate) {
  const Resolved resolved(input, subscripts);
  const Tensor& view = resolved.view;
  if (resolved.tensors.empty()) {
    if (accumulate) {
      Add(view, value, 1, Dest::InPlace(view));
    } else if (value.is_tensor()) {
      CopyInPlace(view, DropLeadingOnes(value.tensor(), view.rank()));
    } else {
      FillInPlace(view, value);
    }
    return;
  }
  // One value under one mask needs no list of positions, and so no look at the data.
  const Tensor& first = resolved.tensors[0];
  if (resolved.tensors.size() == 1 && first.dtype() == DType::kBool && !accumulate &&
      (!value.is_tensor() || value.tensor().rank() == 0)) {
    Dims shape = first.shape();
    shape.resize(view.rank() - resolved.first_dims[0], 1);
    MaskedFill(view, To(View(first, shape), {.device = view.device()}), value, Dest::InPlace(view));
    return;
  }
  Selection selection = resolved.ToSelection();
  selection.attrs.accumulate = accumulate;
  const Tensor values =
      value.is_tensor() ? To(value.tensor(), TensorOptions::Like(view)) : NewFull(view, {}, value);
  Put(view, selection, DropLeadingOnes(values, selection.shape.ssize()), Dest::InPlace(view));
  TracedPositions::NoteAssignment(input, values);
}

}  // namespace oneflow::ops
