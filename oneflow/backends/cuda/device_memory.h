#pragma once

#include <list>
#include <map>
#include <mutex>
#include <shared_mutex>

#include "oneflow/backends/cuda/stream_users.h"
#include "oneflow/base/free_ranges.h"

namespace oneflow::cuda {

// Note [Stream-ordered memory]: each stream has a pool of segments, which it cuts by best fit. A
// block that is freed can be reused on its own stream at once, since later work there runs later.
// One that another stream has used waits until that stream has got past the time of the free.
class DeviceMemory {
 public:
  explicit DeviceMemory(int index);

  // Its statistics and EmptyCache are those of the whole device.
  Allocator& NewPool(Stream& stream);
  // Captured work may use a pool's free blocks at any time, so it then keeps all its segments.
  void SetHeld(Allocator& pool, bool held);
  // Waiting for the whole device fails while any thread captures, and spoils the capture. So a
  // capture holds this alone, and such waits share it.
  std::shared_mutex& capture_mutex() { return capture_mutex_; }

 private:
  class Pool;
  class Block;
  // A block's place is its offset in a space in which the segments lie far apart.
  struct Segment {
    std::byte* data;
    int64_t bytes;
    FreeRanges* free;
    const Pool* pool;
  };
  struct Waiting {
    int64_t place;
    int64_t bytes;
    StreamUsers users;
  };

  Ref<Buffer> Allocate(Pool& pool, int64_t bytes);
  std::optional<int64_t> AddSegment(Pool& pool, FreeRanges& free, int64_t bytes);
  void Free(int64_t place, int64_t bytes, StreamUsers users);
  void CollectWaiting();
  void ReleaseFreeSegments();
  void ReleaseUnlessCapturing(const Pool& pool);
  [[noreturn]] void FailOutOfMemory(int64_t bytes) const;

  int index_;
  // Without the cache each block is a segment, so that tools can see a kernel overrun one.
  bool caches_;
  std::shared_mutex capture_mutex_;
  std::mutex mutex_;
  std::map<int64_t, Segment> segments_;
  int64_t next_segment_ = 0;
  std::list<Waiting> waiting_;
  MemoryStats stats_;
};

}  // namespace oneflow::cuda
