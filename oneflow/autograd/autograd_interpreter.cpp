#include <algorithm>

#include "oneflow/autograd/function.h"
#include "oneflow/autograd/op_node.h"
#include "oneflow/autograd/variable.h"
#include "oneflow/autograd/view_history.h"

namespace oneflow::autograd {
namespace {

void RunWrite(const OpCall& call, TensorList& outputs) {
  const Tensor& dest = *call.dest;
  const TensorImpl& impl = *dest.impl();
  const bool base_has_history = impl.is_view() && impl.view.base.requires_grad();
  if (!IsInexact(dest.dtype()) || !(base_has_history || RecordsHistory(call.inputs))) {
    RunBelow(Level::kAutograd, call, outputs);
    return;
  }
  RequireRecordableWrite(dest);
  const OpNode::InputWatch watch(call.inputs);
  const auto node = MakeRef<OpNode>(call, watch);
  watch.RequireAllUnchanged();
  RunBelow(Level::kAutograd, call, outputs);
  node->Attach(outputs);
  node->JoinHostGraph();
  if (impl.is_view()) RecordWrite(dest, {node});
  watch.RequireAllUnchanged();
  node->Finish(outputs);
}

void RunRecorded(const OpCall& call, TensorList& outputs) {
  const OpNode::InputWatch watch(call.inputs);
  RunBelow(Level::kAutograd, call, outputs);
  if (std::ranges::none_of(outputs, IsInexact, &Tensor::dtype)) return;
  const auto node = MakeRef<OpNode>(call, watch);
  node->Attach(outputs);
  node->Finish(outputs);
}

// Records a backward node for each call that has an input that requires grad.
class AutogradInterpreter final : public Interpreter {
 public:
  void Run(const OpCall& call, TensorList& outputs) const override {
    if (call.body) {
      static_cast<FunctionNode*>(call.body)->Record(call, outputs);
    } else if (call.dest && GradEnabled()) {
      RunWrite(call, outputs);
    } else if (call.op.grad && RecordsHistory(call.inputs)) {
      RunRecorded(call, outputs);
    } else {
      RunBelow(Level::kAutograd, call, outputs);
    }
  }
};

const AutogradInterpreter kAutograd;
const InterpreterRegistration kRegistration(Level::kAutograd, kAutograd);

}  // namespace
}  // namespace oneflow::autograd
