#include "oneflow/ops/autocast.h"

#include "oneflow/dispatch/interpreter.h"
#include "oneflow/ops/copy.h"

namespace oneflow::ops {
namespace {

static_assert(kNumDeviceTypes <= AutocastDTypes().size());

// It sits above autograd, so the casts are recorded like any other op.
class AutocastInterpreter final : public Interpreter {
 public:
  void Run(const OpCall& call, TensorList& outputs) const override {
    if (call.op.autocast == AutocastPolicy::kKeep || ThreadAutocast() == AutocastDTypes()) {
      RunBelow(Level::kAutocast, call, outputs);
      return;
    }
    TensorList inputs;
    for (const Tensor& input : call.inputs) inputs.push_back(Autocast(input, call.op.autocast));
    RunBelow(Level::kAutocast, {call.op, inputs, call.attrs, call.dest, call.generator}, outputs);
  }
};

const AutocastInterpreter kAutocast;
const InterpreterRegistration kRegistration(Level::kAutocast, kAutocast);

}  // namespace

Tensor Autocast(const Tensor& tensor, AutocastPolicy policy) {
  if (!tensor || ComputeType(tensor.dtype()) != DType::kFloat32) return tensor;
  const std::optional<DType> lower = ThreadAutocast()[static_cast<int>(tensor.device().type)];
  if (!lower) return tensor;
  return Cast(tensor, policy == AutocastPolicy::kLower ? *lower : DType::kFloat32);
}

}  // namespace oneflow::ops
