#pragma once

#include <atomic>
#include <memory>

#include "oneflow/base/thread_modes.h"
#include "oneflow/base/tracing.h"
#include "oneflow/device/backend.h"

namespace oneflow {

// This rank's part of a global storage, opaque at this layer.
struct ShardSlot {
  virtual ~ShardSlot() = default;
};

// The bytes that a tensor and its aliases share.
class Storage : public RefCounted {
 public:
  // Uninitialised memory. A meta or global storage has a size and no buffer.
  Storage(Device device, int64_t nbytes);
  // Adopts memory that someone else owns and can see.
  Storage(Device device, int64_t nbytes, Ref<Buffer> buffer);

  // Host memory that devices can copy without waiting.
  static Ref<Storage> Pinned(int64_t nbytes);
  // Stands for memory in the active trace, and has none.
  static Ref<Storage> Lazy(Device device, int64_t nbytes);

  Device device() const { return device_; }
  int64_t nbytes() const { return nbytes_; }

  // The bytes in plain order, unpacked if need be. Holding the buffer keeps them alive.
  const Ref<Buffer>& buffer() {
    if (packed_.load(std::memory_order_acquire)) [[unlikely]] {
      Unpack();
    }
    return buffer_;
  }
  // Raises for a meta or global storage, or one that is not readable.
  std::byte* data();
  // Like data(), for an address that leaves the core, as in a NumPy array. The storage then
  // refuses to resize, which would leave that address dangling.
  std::byte* Export();
  bool is_pinned() const { return buffer_ && buffer_->is_pinned(); }
  // Whether code outside the core can read or write these bytes.
  bool is_exported() const { return exported_; }

  // See Note [Packed storage]. Null unless packed.
  const Packing* packing() const { return packed_ ? &packing_ : nullptr; }
  const Ref<Buffer>& packed_buffer() const { return buffer_; }
  // Declares the order in which a kernel is about to fill this fresh storage.
  void MarkPacked(const Packing& packing);

  // Whether it was allocated in inference mode. Autograd refuses such memory.
  bool is_inference() const { return is_inference_; }

  // The trace during which it was made, if any.
  TraceId trace() const { return trace_; }
  // Whether its values exist only when a traced job runs.
  bool is_lazy() const { return is_lazy_; }
  void MarkLazy() { is_lazy_ = true; }
  // False if the values belong to a job: while tracing, so do all that are older than the trace.
  bool is_readable() const {
    const TraceId active = ActiveTrace();
    return !is_lazy_ && (active == 0 || active == trace_);
  }
  // Raises if it stands for memory in any trace but this one.
  void RequireUsableIn(TraceId trace) const {
    if (is_lazy_ && trace_ != trace) FailUnreadable();
  }

  // Unlike a version counter, this sees writes through `.data` too. What was computed from the
  // bytes holds while it stays the same, unless they are exported.
  uint64_t writes() const { return writes_; }
  void CountWrite() { ++writes_; }

  // Copies the bytes into memory that someone else owns and can see, and lives there from now on.
  void MoveTo(Ref<Buffer> buffer);
  // Keeps the leading bytes.
  void Resize(int64_t nbytes);
  // If so, tensors may reach past the end, and each access must check.
  bool has_shrunk() const { return has_shrunk_; }

  // See Note [Global tensors].
  std::unique_ptr<ShardSlot> shard;

 private:
  void Unpack();
  [[noreturn]] void FailUnreadable() const;

  Ref<Buffer> buffer_;
  Ref<Buffer> former_;  // What was exported before MoveTo.
  int64_t nbytes_;
  uint64_t writes_ = 0;
  TraceId trace_ = ActiveTrace();
  Device device_;
  bool is_lazy_ = false;
  bool exported_ = false;
  bool has_shrunk_ = false;
  bool is_inference_ = InferenceModeEnabled();
  std::atomic<bool> packed_{false};
  Packing packing_;
};

}  // namespace oneflow
