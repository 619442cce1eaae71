#pragma once

#include "oneflow/autograd/node.h"
#include "oneflow/dispatch/interpreter.h"
#include "oneflow/dispatch/saved_tensor.h"

namespace oneflow::autograd {

// The backward step of one op call: it keeps what the op's gradient formula reads, and runs it.
class OpNode final : public Node {
 public:
  // Made before the op runs, as an in-place op destroys values and histories that it needs.
  explicit OpNode(const OpCall& call);

  // Records the op's results, and makes this node the history of the differentiable ones.
  void Attach(const TensorList& results);

  std::string name() const override;
  void Backward(TensorList& output_grads, std::span<const bool> needs,
                TensorList& input_grads) override;
  void ReleaseSaved() override;
  void VisitSaved(SavedVisitor& visitor) const override;

 private:
  class Context;

  bool IsDifferentiable(size_t output) const;

  const OpExpr& op_;
  Attrs attrs_;
  SaveMask saves_ = 0;
  SmallVector<SavedTensor, 3> saved_inputs_;
  SmallVector<SavedTensor, 1> saved_outputs_;
};

}  // namespace oneflow::autograd
