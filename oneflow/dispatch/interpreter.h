#pragma once

#include "oneflow/dispatch/op_expr.h"

namespace oneflow {

struct OpCall {
  const OpExpr& op;
  TensorSpan inputs;
  const Attrs& attrs;
  // Receives the only output, in place of a new tensor.
  const Tensor* dest = nullptr;
  // For a random op. Null: the device's default one.
  Generator* generator = nullptr;
};

// The links of the chain that every call passes down, in order.
enum class Level : uint8_t { kAutograd, kExecute };
inline constexpr int kNumLevels = 2;

// Handles a call by running it, by making other calls, or by passing it on with RunBelow.
class Interpreter {
 public:
  virtual void Run(const OpCall& call, TensorList& outputs) const = 0;

 protected:
  ~Interpreter() = default;
};

// Puts an interpreter into the chain when its library is loaded.
struct InterpreterRegistration {
  InterpreterRegistration(Level level, const Interpreter& interpreter);
};

void RunBelow(Level level, const OpCall& call, TensorList& outputs);

// Every tensor operation, in every mode, is one of these calls.
TensorList ApplyAll(const OpCall& call);
// For an op with one output.
Tensor Apply(const OpExpr& op, TensorSpan inputs, const Attrs& attrs = {},
             const Tensor* dest = nullptr);

// Applies a view's steps to `base`, which must have the layout of the view's own base.
Tensor ReplayView(const ViewStep& last_step, Tensor base);

// Whether this thread records history.
bool GradEnabled();
void SetGradEnabled(bool enabled);

class GradModeScope {
 public:
  explicit GradModeScope(bool enabled) : previous_(GradEnabled()) { SetGradEnabled(enabled); }
  GradModeScope(const GradModeScope&) = delete;
  GradModeScope& operator=(const GradModeScope&) = delete;
  ~GradModeScope() { SetGradEnabled(previous_); }

 private:
  bool previous_;
};

// Whether an op on these inputs would be recorded.
inline bool RecordsHistory(TensorSpan inputs) {
  for (const Tensor& input : inputs) {
    if (input && input.requires_grad()) return GradEnabled();
  }
  return false;
}

}  // namespace oneflow
