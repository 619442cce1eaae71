#pragma once

#include "oneflow/autograd/node.h"
#include "oneflow/dispatch/interpreter.h"
#include "oneflow/dispatch/saved_tensor.h"

namespace oneflow::autograd {

// The backward step of one op call: it keeps what the op's gradient formula reads, and runs it.
class OpNode final : public Node {
 public:
  // Tells whether an input has been rebound, by a hook or another thread, since the op read it.
  // Backward kernels rely on what was saved having the shapes that the op checked.
  class InputWatch {
   public:
    explicit InputWatch(TensorSpan inputs);
    void RequireUnchanged(size_t index) const;
    void RequireAllUnchanged() const;

   private:
    TensorSpan inputs_;
    SmallVector<uint32_t, 6> bindings_;
  };

  // Saves the inputs. For an in-place op that must happen before it runs.
  OpNode(const OpCall& call, const InputWatch& watch);
  // Makes this node the history of the differentiable results.
  void Attach(const TensorList& results);
  // Saves the results. If this raises, the history stands, but refuses to run.
  void Finish(const TensorList& results);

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
  bool finished_ = false;
  SmallVector<SavedTensor, 3> saved_inputs_;
  SmallVector<SavedTensor, 1> saved_outputs_;
};

}  // namespace oneflow::autograd
