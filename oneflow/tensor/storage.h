#pragma once

#include <atomic>
#include <memory>

#include "oneflow/base/thread_modes.h"
#include "oneflow/device/backend.h"

namespace oneflow {

// The bytes that a tensor and its aliases share.
class Storage : public RefCounted {
 public:
  // Uninitialised memory. A meta storage has a size and no buffer.
  Storage(Device device, int64_t nbytes);
  // Adopts memory that someone else owns and can see.
  Storage(Device device, int64_t nbytes, Ref<Buffer> buffer);

  Device device() const { return device_; }
  int64_t nbytes() const { return nbytes_; }

  // The bytes in plain order, unpacked if need be. Holding the buffer keeps them alive.
  const Ref<Buffer>& buffer() {
    if (packed_.load(std::memory_order_acquire)) [[unlikely]] {
      Unpack();
    }
    return buffer_;
  }
  // Raises for a meta storage.
  std::byte* data();
  // Like data(), for an address that leaves the core, as in a NumPy array. The storage then
  // refuses to resize, which would leave that address dangling.
  std::byte* Export();
  // Whether code outside the core can read or write these bytes.
  bool is_exported() const { return exported_; }

  // See Note [Packed storage]. Null unless packed.
  const Packing* packing() const { return packed_ ? &packing_ : nullptr; }
  const Ref<Buffer>& packed_buffer() const { return buffer_; }
  // Declares the order in which a kernel is about to fill this fresh storage.
  void MarkPacked(const Packing& packing);

  // Whether it was allocated in inference mode. Autograd refuses such memory.
  bool is_inference() const { return is_inference_; }

  // Keeps the leading bytes.
  void Resize(int64_t nbytes);
  // If so, tensors may reach past the end, and each access must check.
  bool has_shrunk() const { return has_shrunk_; }

 private:
  void Unpack();

  Ref<Buffer> buffer_;
  int64_t nbytes_;
  Device device_;
  bool exported_ = false;
  bool has_shrunk_ = false;
  bool is_inference_ = InferenceModeEnabled();
  std::atomic<bool> packed_{false};
  Packing packing_;
};

}  // namespace oneflow
