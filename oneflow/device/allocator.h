#pragma once

#include <cstddef>
#include <cstdint>

#include "oneflow/base/ref.h"

namespace oneflow {

class Stream;

// A range of device memory. The subclass's destructor gives it back to wherever it came from.
class Buffer : public RefCounted {
 public:
  std::byte* data() const { return data_; }
  // Keeps the memory from being reused before the work that `stream` has when it is freed is done.
  virtual void NoteUse(Stream& /*stream*/) {}
  virtual bool is_pinned() const { return false; }

 protected:
  explicit Buffer(void* data) : data_(static_cast<std::byte*>(data)) {}

 private:
  std::byte* data_;
};

// A back end may leave small allocations out of these.
struct MemoryStats {
  int64_t allocated_bytes = 0;
  int64_t peak_allocated_bytes = 0;
  int64_t reserved_bytes = 0;  // Allocated, or cached for reuse.
  int64_t peak_reserved_bytes = 0;
};

class Allocator {
 public:
  virtual ~Allocator() = default;

  // Aligned to 64 bytes. Raises an out-of-memory error when the device cannot supply it.
  virtual Ref<Buffer> Allocate(int64_t bytes) = 0;
  // Returns cached memory to the system.
  virtual void EmptyCache() = 0;
  virtual MemoryStats Stats() const = 0;
  // Only accelerators keep peaks that can be reset.
  virtual void ResetPeaks() {}
};

}  // namespace oneflow
