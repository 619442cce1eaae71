#pragma once

#include <vector>

#include "oneflow/dispatch/interpreter.h"
#include "oneflow/tensor/sbp.h"

// Note [Sharding labels]: an op's rule is written for one axis of a mesh, like an einsum. It gives
// each dimension of each operand a label, or none. Choosing a label splits the operands that have
// it; inputs that lack it are broadcast, and outputs that lack it are partial sums. An op with no
// rule runs on whole tensors, which is slow but right.
namespace oneflow::global {

inline constexpr int64_t kNoLabel = -1;

struct Labels {
  Labels(const OpCall& call, TensorSpan outputs);

  Dims& input(size_t index) { return dims[index]; }
  Dims& output(size_t index = 0) { return dims[call.inputs.size() + index]; }
  const Tensor& operand(size_t index) const {
    return index < call.inputs.size() ? call.inputs[index] : outputs[index - call.inputs.size()];
  }

  const OpCall& call;
  TensorSpan outputs;
  // Of the inputs, then of the outputs. Those past the end of a list have no label.
  std::vector<Dims> dims;
  // An input that is added to the first output, and so is partial when that is.
  std::optional<size_t> addend;
  // Outputs that are broadcast, not partial, where they lack the label. One bit each.
  uint32_t whole_outputs = 0;
  // Labels for which the op cannot run on an empty piece.
  DimMask needs_elements = 0;
  // Sets of inputs in which the op is linear, so that partial sums pass through.
  std::vector<Dims> linear;
  // How many times more steps the op takes than its largest operand has elements.
  double intensity = 1;
};

// A call as one rank runs it.
struct PieceCall {
  const OpCall& whole;
  TensorSpan whole_outputs;
  TensorSpan inputs;
  const Tensor* dest;
  const Dims& shape;  // Of the first output's piece.
};

struct Rule {
  void (*label)(Labels&) = nullptr;
  // Null if the op runs on pieces as it does on whole tensors.
  TensorList (*run)(const PieceCall&) = nullptr;
};

const Rule& RuleOf(const OpExpr& op);
TensorList RunOnPieces(const PieceCall& call, const Attrs& attrs);

bool IsPointwise(const OpExpr& op);
bool IsOptimizerUpdate(const OpExpr& op);

}  // namespace oneflow::global
