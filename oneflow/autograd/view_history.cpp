#include "oneflow/autograd/view_history.h"

#include "oneflow/autograd/variable.h"
#include "oneflow/dispatch/interpreter.h"
#include "oneflow/ops/complex.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/view_primitives.h"

namespace oneflow::autograd {
namespace {

Ref<ViewStep> StepsFromBase(const Tensor& view) {
  const ViewOrigin& origin = view.impl()->view;
  if (origin.base_binding == origin.base.impl()->binding) return origin.last_step;
  // The base has changed its layout in place since, and only the storage still relates the two.
  const GradModeScope no_grad(false);
  const bool from_complex = IsComplex(origin.base.dtype());
  const bool to_complex = IsComplex(view.dtype());
  const Tensor from = from_complex ? ops::ViewAsReal(origin.base) : origin.base;
  const Tensor to = to_complex ? ops::ViewAsReal(view) : view;
  Ref<ViewStep> steps;
  const auto add = [&](const OpExpr& op, const Attrs& attrs) {
    steps = MakeRef<ViewStep>(std::move(steps), op, attrs);
  };
  if (from_complex) add(*FindOp("view_as_real"), {});
  add(ops::kAsStridedView,
      Attrs(ops::AsStridedAttrs{to.offset() - from.offset()}, to.shape(), to.strides()));
  if (to_complex) add(*FindOp("view_as_complex"), {});
  return steps;
}

class ViewWriteNode final : public Node {
 public:
  ViewWriteNode(const Tensor& view, Edge before, Edge written) : steps_(StepsFromBase(view)) {
    Connect({std::move(before), std::move(written)});
    outputs.emplace_back().meta = view.impl()->view.base.meta();
    NoteStream();
  }

  std::string name() const override { return "CopySlices"; }

  void Backward(TensorList& output_grads, std::span<const bool> needs,
                TensorList& input_grads) override {
    const Dims& strides = outputs[0].meta.strides;
    // Working on the incoming gradient itself keeps a loop of n slice writes from costing n copies.
    const bool reuse =
        !GradEnabled() && output_grads[0].IsSoleOwner() && output_grads[0].strides() == strides;
    const Tensor whole = reuse ? output_grads[0] : ops::CopyWithStrides(output_grads[0], strides);
    const Tensor part = ReplayView(*steps_, whole);
    if (needs[1]) input_grads[1] = ops::Clone(part);
    if (needs[0]) {
      ops::ZeroInPlace(part);
      input_grads[0] = whole;
    }
  }

 private:
  Ref<ViewStep> steps_;
};

}  // namespace

Edge RebuildViewHistory(const Tensor& view) {
  const GradModeScope record(true);
  return GradientEdge(ReplayView(*StepsFromBase(view), view.impl()->view.base));
}

void RecordWrite(const Tensor& tensor, Edge written) {
  ViewOrigin& origin = tensor.impl()->view;
  if (!tensor.impl()->is_view()) {
    SetHistory(tensor, std::move(written));
    return;
  }
  origin.tracked = true;
  const auto node = MakeRef<ViewWriteNode>(tensor, GradientEdge(origin.base), std::move(written));
  SetHistory(origin.base, {node});
  node->JoinHostGraph();
  SetHistory(tensor, RebuildViewHistory(tensor));
}

}  // namespace oneflow::autograd
