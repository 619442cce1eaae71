#include "oneflow/autograd/op_node.h"

#include <cctype>

#include "oneflow/autograd/variable.h"
#include "oneflow/ops/copy.h"

namespace oneflow::autograd {

class OpNode::Context final : public GradContext {
 public:
  Context(OpNode& node, const TensorList& output_grads, std::span<const bool> needs,
          TensorList& input_grads)
      : node_(node), output_grads_(output_grads), needs_(needs), input_grads_(input_grads) {}

  const OpExpr& op() const override { return node_.op_; }
  const Attrs& attrs() const override { return node_.attrs_; }
  size_t num_inputs() const override { return needs_.size(); }
  bool needs(size_t input) const override { return needs_[input]; }
  const TensorMeta& input_meta(size_t input) const override {
    const Edge& edge = node_.inputs[input];
    return edge.node->outputs[edge.output].meta;
  }
  const TensorMeta& output_meta(size_t output) const override { return node_.outputs[output].meta; }
  Tensor input(size_t index) const override {
    Tensor value = node_.saved_inputs_[index].Get();
    if (!GradEnabled() || !node_.inputs[index]) return value;
    return WithHistory(value, node_.inputs[index]);
  }
  Tensor output(size_t index) const override {
    Tensor value = node_.saved_outputs_[index].Get();
    if (!GradEnabled() || !node_.IsDifferentiable(index)) return value;
    return WithHistory(value, {Ref<Node>::Share(&node_), index});
  }
  const Tensor& grad(size_t output) const override { return output_grads_[output]; }
  void Set(size_t input, Tensor gradient) override { input_grads_[input] = std::move(gradient); }

 private:
  OpNode& node_;
  const TensorList& output_grads_;
  std::span<const bool> needs_;
  TensorList& input_grads_;
};

OpNode::InputWatch::InputWatch(TensorSpan inputs) : inputs_(inputs) {
  for (const Tensor& input : inputs) bindings_.push_back(input ? input.impl()->binding : 0);
}

void OpNode::InputWatch::RequireUnchanged(size_t index) const {
  Require(!inputs_[index] || inputs_[index].impl()->binding == bindings_[index], "input ", index,
          " was given other memory or another shape while the op was using it");
}

void OpNode::InputWatch::RequireAllUnchanged() const {
  for (size_t i = 0; i < inputs_.size(); ++i) RequireUnchanged(i);
}

OpNode::OpNode(const OpCall& call, const InputWatch& watch) : op_(call.op), attrs_(call.attrs) {
  watch.RequireAllUnchanged();
  Connect(GradientEdges(call.inputs));
  for (size_t i = 0; i < std::min<size_t>(inputs.size(), kMaxNamedInputs); ++i) {
    if (inputs[i]) saves_ |= op_.saves[i];
  }
  if (saves_ == 0) return;
  saved_inputs_.resize(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = call.inputs[i];
    if (!input || (saves_ & SaveInput(std::min<int>(static_cast<int>(i), kMaxNamedInputs))) == 0)
      continue;
    const bool overwritten = call.dest && &input.storage() == &call.dest->storage();
    watch.RequireUnchanged(i);
    saved_inputs_[i] = SavedTensor(overwritten ? ops::Clone(input.Detached()) : input, false);
  }
}

bool OpNode::IsDifferentiable(size_t output) const {
  const bool constant =
      output < kMaxNamedInputs && Contains(op_.constant_outputs, static_cast<int64_t>(output));
  return IsInexact(outputs[output].meta.dtype) && !constant;
}

void OpNode::Attach(const TensorList& results) {
  outputs.reserve(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    outputs.emplace_back().meta = results[i].meta();
    if (IsDifferentiable(i)) SetHistory(results[i], {Ref<Node>::Share(this), i});
  }
  NoteStream();
}

void OpNode::Finish(const TensorList& results) {
  for (size_t i = 0; i < std::min<size_t>(results.size(), kMaxNamedInputs); ++i) {
    if ((saves_ & SaveOutput(static_cast<int>(i))) == 0) continue;
    saved_outputs_.resize(i + 1);
    saved_outputs_[i] = SavedTensor(results[i], /*is_output=*/true);
  }
  finished_ = true;
  JoinHostGraph(std::ranges::any_of(saved_inputs_, &SavedTensor::packed) ||
                std::ranges::any_of(saved_outputs_, &SavedTensor::packed));
}

std::string OpNode::name() const {
  std::string name;
  for (bool starts_word = true; const char letter : op_.name) {
    if (letter != '_') name += starts_word ? static_cast<char>(std::toupper(letter)) : letter;
    starts_word = letter == '_';
  }
  return name + "Backward0";
}

void OpNode::Backward(TensorList& output_grads, std::span<const bool> needs,
                      TensorList& input_grads) {
  Require(finished_, "the forward op raised before it had saved what its gradient needs");
  Context context(*this, output_grads, needs, input_grads);
  op_.grad(context);
}

void OpNode::ReleaseSaved() {
  for (SavedTensor& saved : saved_inputs_) saved.Release();
  for (SavedTensor& saved : saved_outputs_) saved.Release();
}

void OpNode::VisitSaved(SavedVisitor& visitor) const {
  for (const SavedTensor& saved : saved_inputs_) visitor.Visit(saved);
  for (const SavedTensor& saved : saved_outputs_) visitor.Visit(saved);
}

}  // namespace oneflow::autograd
