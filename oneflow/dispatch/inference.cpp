#include "oneflow/dispatch/inference.h"

#include <algorithm>

namespace oneflow {
namespace {

Device CommonDevice(const OpCall& call) {
  // A local 0-dim CPU tensor is a number, and goes with any device.
  const Tensor* first = nullptr;
  for (const Tensor& input : call.inputs) {
    if (!input) continue;
    RequireReal(input.dtype());
    if (input.rank() == 0 && input.device() == Device{}) continue;
    if (!first) first = &input;
    Require(call.op.crosses_devices || input.device() == first->device(),
            "expected all tensors on one device, but found ", first->device(), " and ",
            input.device());
  }
  return first ? first->device() : Device{};
}

void RequireWritable(const Tensor& tensor) {
  RequireReal(tensor.dtype());
  Require(!tensor.storage().is_inference() || InferenceModeEnabled(),
          "an inference tensor cannot be updated in place outside inference mode. Clone it first");
  Require(tensor.device().is_meta() || !OverlapsItself(tensor.shape(), tensor.strides()),
          "cannot write to a tensor in which several elements share one memory location (shape ",
          tensor.shape(), ", strides ", tensor.strides(), "). Clone it first");
}

void RequireFits(const TensorMeta& result, const Tensor& dest) {
  Require(result.shape == dest.shape(), "the result has shape ", result.shape,
          ", but the tensor that receives it has shape ", dest.shape());
  Require(CanCast(result.dtype, dest.dtype()), "the result is ", result.dtype,
          ", which cannot be cast to the ", dest.dtype(), " of the tensor that receives it");
  Require(result.device == dest.device(), "the result is on ", result.device,
          ", but the tensor that receives it is on ", dest.device());
  RequireWritable(dest);
}

}  // namespace

InferredCall InferCall(const OpCall& call, TensorList& outputs, Tensor (*allocate)(TensorMeta)) {
  InferContext context{call.op, call.inputs, call.attrs, CommonDevice(call)};
  call.op.infer(context);

  // A copy to the host is the accelerator's work.
  const bool to_host = context.device.is_cpu() && !call.inputs.empty() && call.inputs.back();
  InferredCall inferred{to_host ? call.inputs.back().device() : context.device};
  if (call.dest) {
    RequireFits(context.outputs[0], *call.dest);
    outputs.push_back(*call.dest);
    inferred.written.push_back(call.dest);
  } else {
    for (TensorMeta& meta : context.outputs) {
      RequireReal(meta.dtype);
      outputs.push_back(allocate(std::move(meta)));
    }
  }
  bool has_work = outputs.empty() || call.op.communicates ||
                  std::ranges::any_of(outputs, [](const Tensor& t) { return t.numel() > 0; });
  for (size_t i = 0; call.op.writes && i < call.inputs.size(); ++i) {
    if (!call.inputs[i] || !call.op.writes(call.attrs, i)) continue;
    RequireWritable(call.inputs[i]);
    inferred.written.push_back(&call.inputs[i]);
    has_work = true;
  }
  inferred.has_work = has_work && !inferred.device.is_meta();

  // Before the kernel, since one that raises half way has still changed the values.
  for (const Tensor* tensor : inferred.written) {
    tensor->impl()->version()->Bump(call.op.name);
    tensor->storage().CountWrite();
  }
  return inferred;
}

}  // namespace oneflow
