#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <set>

#include "oneflow/base/fork_safe_mutex.h"
#include "oneflow/device/allocator.h"

namespace oneflow::cpu {

// Large blocks are cut from segments of huge pages, by best fit, and merge with their neighbours
// when freed. A training step therefore reuses the last one's memory, whatever its shapes, and
// takes no page faults. Small blocks come from malloc and are not counted.
//
// The cache is bounded: a segment that is wholly free goes back to the system when a request fits
// in none, when it has idled for a while, or at once if it is very large.
class CachingAllocator final : public Allocator {
 public:
  static constexpr int64_t kSmallestCached = int64_t{1} << 14;
  static constexpr int64_t kSegmentBytes = int64_t{1} << 27;

  Ref<Buffer> Allocate(int64_t bytes) override;
  void EmptyCache() override;
  MemoryStats Stats() const override;

 private:
  using Clock = std::chrono::steady_clock;
  class CachedBuffer;

  struct Block {
    int64_t size;
    std::byte* segment;
    bool free = false;
  };
  struct Segment {
    int64_t size;
    Clock::time_point last_freed;
  };
  using Blocks = std::map<std::byte*, Block>;

  std::byte* Take(int64_t size);
  void Give(std::byte* address);
  void MapSegment(int64_t least);
  // Unmaps the wholly free segments that were last used no later than `cutoff`.
  void UnmapIdle(Clock::time_point cutoff);
  void UnmapIfFree(std::byte* segment);
  void MarkFree(Blocks::iterator block);
  void MarkUsed(Blocks::iterator block);

  std::mutex& mutex_ = NewForkSafeMutex();
  Blocks blocks_;
  std::set<std::pair<int64_t, std::byte*>> free_by_size_;
  std::map<std::byte*, Segment> segments_;
  Clock::time_point last_sweep_;
  MemoryStats stats_;
};

}  // namespace oneflow::cpu
