#include "oneflow/dispatch/saved_tensor.h"

namespace oneflow {
namespace {

thread_local std::vector<Ref<SavedTensorHooks>> hook_stack;

}  // namespace

void PushSavedTensorHooks(Ref<SavedTensorHooks> hooks) { hook_stack.push_back(std::move(hooks)); }

void PopSavedTensorHooks() {
  Require(!hook_stack.empty(), "no saved-tensor hooks are active on this thread");
  // Dropping the hooks can run host code, which must find the stack consistent.
  const Ref<SavedTensorHooks> hooks = std::move(hook_stack.back());
  hook_stack.pop_back();
}

SavedTensorHooksReset::SavedTensorHooksReset() { outer_.swap(hook_stack); }
SavedTensorHooksReset::~SavedTensorHooksReset() { outer_.swap(hook_stack); }

SavedTensor::SavedTensor(const Tensor& tensor, bool is_output) {
  Require(!tensor.storage().is_inference(),
          "inference tensors cannot be saved for backward. Clone it outside inference mode");
  if (hook_stack.empty()) {
    value_ = tensor.Detached();
    version_ = value_.impl()->version()->value;
    return;
  }
  // A hook may pop itself.
  const auto hooks = Ref<SavedTensorHooks>::Share(hook_stack.back().get());
  const GradModeScope no_grad(false);
  TensorMeta meta = tensor.meta();
  packed_ = hooks->Pack(is_output ? tensor.Detached() : tensor);
  packed_->meta = std::move(meta);
}

Tensor SavedTensor::Get() const {
  Require(version_ != kReleased,
          "trying to backward through the graph a second time, or to read saved tensors, after the "
          "first pass freed them. Pass retain_graph=True to the first");
  if (const Ref<PackedTensor> packed = packed_) {
    Tensor value = packed->Unpack().Detached();
    const TensorMeta& meta = packed->meta;
    Require(
        value.shape() == meta.shape && value.dtype() == meta.dtype && value.device() == meta.device,
        "the unpack hook must return ", meta.dtype, " of shape ", meta.shape, " on ", meta.device,
        ", but returned ", value.dtype(), " of shape ", value.shape(), " on ", value.device());
    return value;
  }
  if (!value_) return {};
  const VersionCounter& now = *value_.impl()->version();
  Require(now.value == version_, "a ", value_.dtype(), " tensor of shape ", value_.shape(),
          " that this gradient needs has been modified by an inplace operation, last by ",
          now.last_writer, ": it is at version ", now.value, ", but was saved at version ",
          version_, ". Use the out-of-place op, or clone the tensor first");
  return value_;
}

void SavedTensor::Release() {
  if (!value_ && !packed_) return;
  version_ = kReleased;
  value_ = {};
  packed_ = {};
}

}  // namespace oneflow
