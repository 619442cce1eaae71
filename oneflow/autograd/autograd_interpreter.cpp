#include <algorithm>

#include "oneflow/autograd/op_node.h"
#include "oneflow/autograd/variable.h"
#include "oneflow/autograd/view_history.h"

namespace oneflow::autograd {
namespace {

Ref<OpNode> MakeNode(const OpCall& call) {
  SmallVector<Edge, 3> edges;
  edges.reserve(call.inputs.size());
  for (const Tensor& input : call.inputs) edges.push_back(input ? GradientEdge(input) : Edge{});
  return MakeRef<OpNode>(call, std::move(edges));
}

void RunWrite(const OpCall& call, TensorList& outputs) {
  const Tensor& dest = *call.dest;
  TensorImpl& impl = *dest.impl();
  const bool base_has_history = impl.is_view() && impl.view.base.requires_grad();
  if (!IsFloating(dest.dtype()) || !(base_has_history || RecordsHistory(call.inputs))) {
    RunBelow(Level::kAutograd, call, outputs);
    return;
  }
  RequireRecordableWrite(dest);
  Edge base_before = impl.is_view() ? GradientEdge(impl.view.base) : Edge{};
  const Ref<OpNode> node = MakeNode(call);
  RunBelow(Level::kAutograd, call, outputs);
  node->Attach(outputs);
  if (!impl.is_view()) return;
  impl.view.tracked = true;
  RecordViewWrite(dest, std::move(base_before), {node});
  // Later uses of the view must reach the node through the base, where other writes are seen.
  SetHistory(dest, RebuildViewHistory(dest));
}

// Records a backward node for each call that has an input that requires grad.
class AutogradInterpreter final : public Interpreter {
 public:
  void Run(const OpCall& call, TensorList& outputs) const override {
    if (call.dest && GradEnabled()) {
      RunWrite(call, outputs);
      return;
    }
    RunBelow(Level::kAutograd, call, outputs);
    if (call.op.grad && RecordsHistory(call.inputs) &&
        std::ranges::any_of(outputs, IsFloating, &Tensor::dtype)) {
      MakeNode(call)->Attach(outputs);
    }
  }
};

const AutogradInterpreter kAutograd;
const InterpreterRegistration kRegistration(Level::kAutograd, kAutograd);

}  // namespace
}  // namespace oneflow::autograd
