#pragma once

#include "oneflow/autograd/node.h"
#include "oneflow/dispatch/interpreter.h"

namespace oneflow::autograd {

// One application of a user-defined op: its body as an op call, and afterwards an ordinary node.
// Inputs and outputs are positional, with an undefined tensor wherever the value is no tensor.
class FunctionNode : public Node, public OpBody {
 public:
  // Passes the call down the interpreter chain.
  TensorList Apply(TensorSpan arguments);
  // What the autograd interpreter does with that call.
  void Record(const OpCall& call, TensorList& results);

  // What the forward pass saved, with its history.
  std::vector<Tensor> SavedTensors();

  void Backward(TensorList& output_grads, std::span<const bool> needs,
                TensorList& input_grads) final;
  bool RunsWithoutGrads() const final { return true; }
  void ReleaseSaved() final;
  void VisitSaved(SavedVisitor& visitor) const final;

 protected:
  // What the user's forward declared, besides its results.
  struct Declarations {
    TensorList dirty;
    TensorList non_differentiable;
    TensorList to_save;
    bool materialize_grads = true;
  };

  virtual TensorList RunForward(Declarations& declarations) = 0;
  // One gradient for each input, or an undefined one.
  virtual TensorList RunBackward(const TensorList& output_grads) = 0;

 private:
  struct Saved {
    SavedTensor value;
    // Where its history comes from. An output's is this node, which it must not keep alive.
    std::optional<size_t> output;
    Tensor original;  // Handed back itself, with its class and attributes.
    Edge history;     // In its place, when hooks took the value.
  };

  void Run(TensorSpan arguments, TensorList& results) final;
  Tensor AdoptResult(size_t index, TensorSpan arguments, const TensorList& results,
                     const Declarations& declared);
  void Save(const Tensor& tensor, const TensorList& raw_results, const TensorList& results);

  Declarations declarations_;  // Only between Run and the end of Record.
  bool materialize_grads_ = true;
  SmallVector<bool, 8> output_is_tensor_;
  std::vector<Saved> saved_;
};

}  // namespace oneflow::autograd
