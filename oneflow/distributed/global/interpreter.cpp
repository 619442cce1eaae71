#include "oneflow/distributed/global/interpreter.h"

#include <algorithm>

#include "oneflow/dispatch/inference.h"
#include "oneflow/distributed/collectives.h"
#include "oneflow/distributed/global/conversion.h"
#include "oneflow/distributed/global/execution.h"
#include "oneflow/distributed/global/split_batch_norm.h"
#include "oneflow/distributed/global/watcher.h"
#include "oneflow/ops/global.h"
#include "oneflow/tensor/shard.h"

namespace oneflow::global {
namespace {

// These name their result's device in their attributes, after its dtype.
bool MakesGlobal(const OpCall& call) {
  const std::string_view name = call.op.name;
  const bool names_device =
      name == "copy" || name == "empty" || name == "full" || name == "arange" || name == "random";
  return names_device && call.attrs.As<std::array<Word<Device>, 2>>()[1].get().is_global();
}

void RequireOnePlacement(const OpCall& call) {
  const bool overwrites = call.op.name == "assign";
  const Tensor* first = nullptr;
  const Tensor* local = nullptr;
  const auto look = [&](const Tensor& tensor, bool is_read) {
    if (!tensor) return;
    tensor.storage().RequireUsableIn(ActiveTrace());
    // Like a copy between devices, `copy_` takes its source from anywhere.
    if (overwrites && is_read && IsGlobal(*call.dest)) return;
    if (!IsGlobal(tensor)) {
      const bool is_number = tensor.rank() == 0 && tensor.device().is_cpu();
      if (!is_read || (!is_number && !call.op.crosses_devices)) local = &tensor;
      return;
    }
    if (!first) first = &tensor;
    Require(tensor.device() == first->device(), "expected all tensors on one placement, but found ",
            first->device(), " and ", tensor.device(), ". Move one with to_global()");
  };
  for (size_t i = 0; i < call.inputs.size(); ++i)
    look(call.inputs[i], !call.op.writes || !call.op.writes(call.attrs, i));
  if (call.dest) look(*call.dest, false);
  if (first && local) {
    Fail("expected all tensors to be global or all local, but found a global one of shape ",
         first->shape(), " and a local one of shape ", local->shape(),
         ". Convert one with to_global() or to_local()");
  }
}

// Nobody has seen the layout of a fill that the host has never held.
bool MayAdopt(const Tensor& dest) {
  const TensorImpl& impl = *dest.impl();
  return ShardOf(dest).fill && !impl.host_object() &&
         !(impl.is_view() && impl.view.base.impl()->host_object());
}

class GlobalInterpreter final : public Interpreter {
 public:
  void Run(const OpCall& call, TensorList& outputs) const override {
    if (RunConversion(call, outputs)) return;
    const bool is_global = std::ranges::any_of(call.inputs, IsGlobal) ||
                           (call.dest && IsGlobal(*call.dest)) ||
                           (!call.op.family_data && MakesGlobal(call));
    if (!is_global || call.body) return RunBelow(Level::kGlobal, call, outputs);
    // A view is only a layout over the global storage, and no job ever sees that.
    if (!call.op.infer) return RunBelow(Level::kLazy, call, outputs);
    Require(!call.op.communicates,
            "a collective takes local tensors. Use to_global() to change how a global one lies");

    RequireOnePlacement(call);
    InferCall(call, outputs, Tracing() ? Tensor::Lazy : Tensor::Allocate);
    const PieceScope scope;
    if (RunSplitBatchNorm(call, outputs)) return;
    const bool adopts = call.dest && MayAdopt(*call.dest);
    if (Watcher* watcher = Watcher::Active()) watcher->NoteCall(call, outputs, adopts);
    Execute(call, outputs, adopts);
  }
};

}  // namespace

Device UsePlacement(const Placement& placement) {
  Dims sorted = placement.ranks;
  std::ranges::sort(sorted);
  Require<kValueError>(std::ranges::adjacent_find(sorted) == sorted.end(),
                       "a placement's ranks must differ, but got ", placement.ranks);
  for (const int64_t rank : sorted) {
    Require<kValueError>(rank >= 0 && rank < distributed::WorldSize(), "there is no rank ", rank,
                         " in a job of ", distributed::WorldSize());
  }
  static const GlobalInterpreter interpreter;
  static const InterpreterRegistration registration(Level::kGlobal, interpreter);
  return GlobalDevice(placement);
}

}  // namespace oneflow::global
