#pragma once

#include "oneflow/dispatch/op_expr.h"

namespace oneflow {

// The code of an op that a user defines. Running it makes further calls, so in every mode it means
// whatever those mean.
class OpBody {
 public:
  virtual void Run(TensorSpan inputs, TensorList& outputs) = 0;

 protected:
  ~OpBody() = default;
};

struct OpCall {
  const OpExpr& op;
  TensorSpan inputs;
  const Attrs& attrs;
  // Receives the only output, in place of a new tensor.
  const Tensor* dest = nullptr;
  // For a random op. Null: the device's default one.
  Generator* generator = nullptr;
  // For a user's op, in place of inference and a kernel.
  OpBody* body = nullptr;
};

// The links of the chain that every call passes down, in order.
enum class Level : uint8_t { kAutocast, kAutograd, kGlobal, kLazy, kExecute };
inline constexpr int kNumLevels = 5;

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

// Whether an op on these inputs would be recorded.
inline bool RecordsHistory(TensorSpan inputs) {
  for (const Tensor& input : inputs) {
    if (input && input.requires_grad()) return GradEnabled();
  }
  return false;
}

}  // namespace oneflow
