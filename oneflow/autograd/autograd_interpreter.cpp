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
  if (!IsFloating(dest.dtype()) || !(base_has_history || RecordsHistory(call.inputs))) {
    RunBelow(Level::kAutograd, call, outputs);
    return;
  }
  RequireRecordableWrite(dest);
  const auto node = MakeRef<OpNode>(call);
  RunBelow(Level::kAutograd, call, outputs);
  node->Attach(outputs);
  if (impl.is_view()) RecordWrite(dest, {node});
}

// Records a backward node for each call that has an input that requires grad.
class AutogradInterpreter final : public Interpreter {
 public:
  void Run(const OpCall& call, TensorList& outputs) const override {
    if (call.body) {
      static_cast<FunctionNode*>(call.body)->Record(call, outputs);
      return;
    }
    if (call.dest && GradEnabled()) {
      RunWrite(call, outputs);
      return;
    }
    RunBelow(Level::kAutograd, call, outputs);
    if (call.op.grad && RecordsHistory(call.inputs) &&
        std::ranges::any_of(outputs, IsFloating, &Tensor::dtype)) {
      MakeRef<OpNode>(call)->Attach(outputs);
    }
  }
};

const AutogradInterpreter kAutograd;
const InterpreterRegistration kRegistration(Level::kAutograd, kAutograd);

}  // namespace
}  // namespace oneflow::autograd
