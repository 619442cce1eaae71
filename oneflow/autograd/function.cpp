#include "oneflow/autograd/function.h"

#include <algorithm>

#include "oneflow/autograd/variable.h"
#include "oneflow/autograd/view_history.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::autograd {
namespace {

const OpExpr kFunction{.name = "function"};

bool Includes(TensorSpan tensors, const Tensor& tensor) {
  return std::ranges::any_of(tensors, [&](const Tensor& other) { return other.is(tensor); });
}

int64_t CountSharing(TensorSpan tensors, const Tensor& tensor) {
  return std::ranges::count_if(
      tensors, [&](const Tensor& other) { return other && &other.storage() == &tensor.storage(); });
}

}  // namespace

TensorList FunctionNode::Apply(TensorSpan arguments) {
  return ApplyAll({.op = kFunction, .inputs = arguments, .attrs = {}, .body = this});
}

void FunctionNode::Run(TensorSpan /*arguments*/, TensorList& results) {
  results = RunForward(declarations_);
}

void FunctionNode::Record(const OpCall& call, TensorList& results) {
  const bool record = RecordsHistory(call.inputs);
  if (record) Connect(GradientEdges(call.inputs));
  TensorList raw;
  {
    const GradModeScope no_grad(false);
    RunBelow(Level::kAutograd, call, raw);
  }
  const Declarations declared = std::exchange(declarations_, {});
  for (const Tensor& tensor : declared.dirty) {
    Require(tensor && Includes(call.inputs, tensor) && Includes(raw, tensor),
            "mark_dirty takes input tensors that forward changes in place and returns");
    // The change may have gone through NumPy, where nothing counts it.
    tensor.impl()->version()->Bump("mark_dirty");
    if (record) RequireRecordableWrite(tensor);
  }

  materialize_grads_ = declared.materialize_grads;
  outputs.resize(raw.size());
  for (size_t i = 0; i < raw.size(); ++i) {
    output_is_tensor_.push_back(raw[i].defined());
    results.push_back(raw[i] ? AdoptResult(i, call.inputs, raw, declared) : Tensor());
  }
  if (!record) return;
  NoteStream();
  for (const Tensor& tensor : declared.to_save) Save(tensor, raw, results);
}

// The tensor that the caller gets for one of forward's results.
Tensor FunctionNode::AdoptResult(size_t index, TensorSpan arguments, const TensorList& results,
                                 const Declarations& declared) {
  Tensor result = results[index];
  outputs[index].meta = result.meta();
  const bool differentiable =
      !is_leaf() && IsInexact(result.dtype()) && !Includes(declared.non_differentiable, result);
  const bool repeated = Includes(TensorSpan(results.data(), index), result);
  const Edge edge{Ref<Node>::Share(this), index};
  if (Includes(declared.dirty, result) && !repeated) {
    if (differentiable) {
      RecordWrite(result, edge);
    } else if (!is_leaf() && !result.impl()->is_view()) {
      DetachInPlace(result);
    }
    return result;
  }
  if (!differentiable) return result.requires_grad() ? result.Detached() : result;

  const bool is_view = result.impl()->is_view();
  if (CountSharing(arguments, result) > 0 || repeated ||
      (is_view && CountSharing(results, result) > 1)) {
    // Its memory can be written through another tensor. As an untracked view it refuses what would
    // then bypass this node.
    const GradModeScope no_grad(false);
    result = ops::Alias(result);
    result.impl()->view.tracked = false;
  } else if (is_view || result.requires_grad()) {
    result = result.Detached();
  }
  SetHistory(result, edge);
  return result;
}

void FunctionNode::Save(const Tensor& tensor, const TensorList& raw_results,
                        const TensorList& results) {
  Saved saved;
  if (tensor) {
    const size_t index =
        std::ranges::find(raw_results, tensor.impl(), &Tensor::impl) - raw_results.begin();
    // An input that was returned unchanged is still the input: the caller got an alias.
    const bool is_output = index < results.size() && results[index].requires_grad() &&
                           (results[index].is(tensor) || !tensor.requires_grad());
    saved.value = SavedTensor(tensor, is_output);
    if (is_output) {
      saved.output = index;
    } else if (saved.value.packed()) {
      saved.history = GradientEdge(tensor);
    } else {
      saved.original = tensor;
    }
  }
  saved_.push_back(std::move(saved));
}

std::vector<Tensor> FunctionNode::SavedTensors() {
  std::vector<Tensor> tensors;
  tensors.reserve(saved_.size());
  for (const Saved& saved : saved_) {
    const Tensor value = saved.value.Get();
    if (saved.original || !value) {
      tensors.push_back(saved.original);
    } else {
      tensors.push_back(WithHistory(
          value, saved.output ? Edge{Ref<Node>::Share(this), *saved.output} : saved.history));
    }
  }
  return tensors;
}

void FunctionNode::Backward(TensorList& output_grads, std::span<const bool> needs,
                            TensorList& input_grads) {
  for (size_t i = 0; materialize_grads_ && i < output_grads.size(); ++i) {
    if (output_grads[i] || !output_is_tensor_[i]) continue;
    output_grads[i] = ops::Zeros(outputs[i].meta.shape, ops::TensorOptions::Like(outputs[i].meta));
  }
  TensorList grads = RunBackward(output_grads);
  Require(grads.size() == inputs.size(), "backward must return ", inputs.size(),
          " gradients, but returned ", grads.size());
  for (size_t i = 0; i < grads.size(); ++i) {
    if (!needs[i] || !grads[i]) continue;
    const Dims& shape = inputs[i].node->outputs[inputs[i].output].meta.shape;
    Require(IsBroadcastableTo(shape, grads[i].shape()),
            "backward returned an invalid gradient at index ", i, ": it has shape ",
            grads[i].shape(), ", but that input has shape ", shape);
    input_grads[i] = std::move(grads[i]);
  }
}

void FunctionNode::ReleaseSaved() {
  for (Saved& saved : saved_) {
    saved.value.Release();
    saved.original = {};
    saved.history = {};
  }
}

void FunctionNode::VisitSaved(SavedVisitor& visitor) const {
  for (const Saved& saved : saved_) {
    visitor.Visit(saved.value);
    visitor.Visit(saved.original);
  }
}

}  // namespace oneflow::autograd
