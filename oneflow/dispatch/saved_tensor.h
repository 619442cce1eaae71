#pragma once

#include <vector>

#include "oneflow/tensor/tensor.h"

namespace oneflow {

// What a saved-tensor hook keeps in place of a tensor.
class PackedTensor : public RefCounted {
 public:
  virtual Tensor Unpack() const = 0;
  // The host object that this holds a reference to.
  virtual void* host_object() const = 0;

  TensorMeta meta;  // Of the tensor that was packed.
};

class SavedTensorHooks : public RefCounted {
 public:
  virtual Ref<PackedTensor> Pack(const Tensor& tensor) const = 0;
};

// The innermost hooks of a thread apply to all that it saves.
void PushSavedTensorHooks(Ref<SavedTensorHooks> hooks);
void PopSavedTensorHooks();

// While one lives, its thread starts again without hooks.
class SavedTensorHooksReset {
 public:
  SavedTensorHooksReset();
  SavedTensorHooksReset(const SavedTensorHooksReset&) = delete;
  SavedTensorHooksReset& operator=(const SavedTensorHooksReset&) = delete;
  ~SavedTensorHooksReset();

 private:
  std::vector<Ref<SavedTensorHooks>> outer_;
};

// A value kept for a backward pass. It holds no history, so it can never form a cycle with the
// node that keeps it, and it is unaffected if the tensor is later rebound.
class SavedTensor {
 public:
  SavedTensor() = default;
  // Hooks get an input as it is, and an output without its history, which would close a cycle.
  SavedTensor(const Tensor& tensor, bool is_output);

  // Undefined if nothing was saved. Raises if the value was written in place since, or released.
  Tensor Get() const;
  void Release();
  // Null unless hooks took the value.
  const PackedTensor* packed() const { return packed_.get(); }

 private:
  static constexpr int64_t kReleased = -1;

  Tensor value_;
  Ref<PackedTensor> packed_;
  int64_t version_ = 0;
};

}  // namespace oneflow
