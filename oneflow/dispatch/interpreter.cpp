#include "oneflow/dispatch/interpreter.h"

namespace oneflow {
namespace {

constinit std::array<const Interpreter*, kNumLevels> chain{};

void RunFrom(size_t level, const OpCall& call, TensorList& outputs) {
  while (!chain[level]) ++level;
  chain[level]->Run(call, outputs);
}

}  // namespace

InterpreterRegistration::InterpreterRegistration(Level level, const Interpreter& interpreter) {
  chain[static_cast<size_t>(level)] = &interpreter;
}

void RunBelow(Level level, const OpCall& call, TensorList& outputs) {
  RunFrom(static_cast<size_t>(level) + 1, call, outputs);
}

TensorList ApplyAll(const OpCall& call) {
  TensorList outputs;
  RunFrom(0, call, outputs);
  return outputs;
}

Tensor Apply(const OpExpr& op, TensorSpan inputs, const Attrs& attrs, const Tensor* dest) {
  return std::move(ApplyAll({op, inputs, attrs, dest})[0]);
}

Tensor ReplayView(const ViewStep& last_step, Tensor base) {
  SmallVector<const ViewStep*, 4> steps;
  for (const ViewStep* step = &last_step; step; step = step->previous.get()) steps.push_back(step);
  while (!steps.empty()) {
    base = Apply(*steps.back()->op, {base}, steps.back()->attrs);
    steps.pop_back();
  }
  return base;
}

}  // namespace oneflow
