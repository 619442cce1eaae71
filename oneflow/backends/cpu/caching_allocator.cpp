#include "oneflow/backends/cpu/caching_allocator.h"

#include <sys/mman.h>

#include <cstdlib>

#include "oneflow/base/machine.h"
#include "oneflow/base/shape.h"

// Tells AddressSanitizer which bytes belong to no tensor.
#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size)
#define ASAN_UNPOISON_MEMORY_REGION(start, size)
#endif

namespace oneflow::cpu {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kHugePage = int64_t{1} << 21;
constexpr int64_t kLargestKeptSegment = int64_t{1} << 30;
// What the rest of the process, and the handling of the error, may still need.
constexpr int64_t kSpareBytes = int64_t{1} << 26;
constexpr auto kIdleLimit = std::chrono::seconds(30);

template <class... Parts>
[[noreturn]] void FailOutOfMemory(int64_t bytes, const Parts&... details) {
  Fail<ErrorKind::kOutOfMemory>("out of memory: cannot allocate ", bytes, " bytes on the CPU",
                                details...);
}

// The object and its bytes are one malloc block.
class SmallBuffer final : public Buffer {
 public:
  static Ref<Buffer> Make(int64_t bytes) {
    void* block = std::malloc(sizeof(SmallBuffer) + kAlignment + bytes);
    if (!block) FailOutOfMemory(bytes);
    std::byte* const after = static_cast<std::byte*>(block) + sizeof(SmallBuffer);
    Buffer* const buffer = ::new (block) SmallBuffer(after);
    ASAN_POISON_MEMORY_REGION(after, kAlignment + bytes);
    ASAN_UNPOISON_MEMORY_REGION(buffer->data(), bytes);
    return Ref<Buffer>::Adopt(buffer);
  }
  static void* operator new(size_t) = delete;
  static void operator delete(void* block) { std::free(block); }

 private:
  explicit SmallBuffer(std::byte* after)
      : Buffer(after + (-reinterpret_cast<intptr_t>(after) & (kAlignment - 1))) {}
};

// Memory that starts on a huge page's boundary, or null.
std::byte* MapAligned(int64_t size) {
  void* mapped =
      mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const int64_t lead = -reinterpret_cast<intptr_t>(mapped) & (kHugePage - 1);
  std::byte* start = static_cast<std::byte*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  munmap(start + size, kHugePage - lead);
  madvise(start, size, MADV_HUGEPAGE);
  ASAN_POISON_MEMORY_REGION(start, size);
  return start;
}

}  // namespace

class CachingAllocator::CachedBuffer final : public Buffer {
 public:
  CachedBuffer(CachingAllocator& owner, int64_t bytes)
      : Buffer(owner.Take(RoundUpTo(bytes, kAlignment))), owner_(owner) {
    ASAN_UNPOISON_MEMORY_REGION(data(), bytes);
  }
  ~CachedBuffer() override { owner_.Give(data()); }

 private:
  CachingAllocator& owner_;
};

Ref<Buffer> CachingAllocator::Allocate(int64_t bytes) {
  if (bytes < kSmallestCached) return SmallBuffer::Make(bytes);
  if (bytes > INT64_MAX / 2) FailOutOfMemory(bytes);
  return MakeRef<CachedBuffer>(*this, bytes);
}

void CachingAllocator::EmptyCache() {
  const std::lock_guard lock(mutex_);
  UnmapIdle(Clock::time_point::max());
}

MemoryStats CachingAllocator::Stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

std::byte* CachingAllocator::Take(int64_t size) {
  const std::lock_guard lock(mutex_);
  if (free_by_size_.lower_bound({size, nullptr}) == free_by_size_.end()) MapSegment(size);
  const auto block = blocks_.find(free_by_size_.lower_bound({size, nullptr})->second);
  MarkUsed(block);
  if (const int64_t rest = block->second.size - size; rest >= kSmallestCached) {
    MarkFree(blocks_.emplace_hint(std::next(block), block->first + size,
                                  Block{rest, block->second.segment}));
    block->second.size = size;
  }
  stats_.allocated_bytes += block->second.size;
  stats_.peak_allocated_bytes = std::max(stats_.peak_allocated_bytes, stats_.allocated_bytes);
  return block->first;
}

void CachingAllocator::Give(std::byte* address) {
  const std::lock_guard lock(mutex_);
  auto block = blocks_.find(address);
  stats_.allocated_bytes -= block->second.size;
  ASAN_POISON_MEMORY_REGION(address, block->second.size);
  std::byte* const segment = block->second.segment;
  const auto can_merge = [&](Blocks::iterator other) {
    return other != blocks_.end() && other->second.free && other->second.segment == segment;
  };
  const auto absorb_next = [&] {
    block->second.size += std::next(block)->second.size;
    blocks_.erase(std::next(block));
  };
  if (can_merge(std::next(block))) {
    MarkUsed(std::next(block));
    absorb_next();
  }
  if (block != blocks_.begin() && can_merge(std::prev(block))) {
    MarkUsed(--block);
    absorb_next();
  }
  MarkFree(block);

  const Clock::time_point now = Clock::now();
  segments_.at(segment).last_freed = now;
  if (segments_.at(segment).size > kLargestKeptSegment) UnmapIfFree(segment);
  if (now - last_sweep_ > kIdleLimit / 4) {
    last_sweep_ = now;
    UnmapIdle(now - kIdleLimit);
  }
}

void CachingAllocator::MapSegment(int64_t least) {
  UnmapIdle(Clock::time_point::max());
  // Linux grants more than it has, and kills the process once that is touched. So ask first, and
  // count against the answer what we were granted but have not touched yet.
  const int64_t untouched = std::max<int64_t>(stats_.reserved_bytes - ResidentMemory(), 0);
  const int64_t available = AvailableMemory() - untouched - kSpareBytes;
  const int64_t exact = RoundUpTo(least, kHugePage);
  for (const int64_t size : {std::max(exact, kSegmentBytes), exact}) {
    std::byte* const start = size <= available ? MapAligned(size) : nullptr;
    if (!start) continue;
    segments_[start] = {size};
    stats_.reserved_bytes += size;
    MarkFree(blocks_.emplace(start, Block{size, start}).first);
    return;
  }
  FailOutOfMemory(least, "; tensors hold ", stats_.allocated_bytes, " bytes, and the system has ",
                  std::max<int64_t>(available, 0), " more");
}

void CachingAllocator::UnmapIdle(Clock::time_point cutoff) {
  for (auto next = segments_.begin(); next != segments_.end();) {
    const auto segment = next++;
    if (segment->second.last_freed <= cutoff) UnmapIfFree(segment->first);
  }
}

void CachingAllocator::UnmapIfFree(std::byte* segment) {
  const auto block = blocks_.find(segment);
  const int64_t size = segments_.at(segment).size;
  if (!block->second.free || block->second.size != size) return;
  MarkUsed(block);
  blocks_.erase(block);
  segments_.erase(segment);
  stats_.reserved_bytes -= size;
  ASAN_UNPOISON_MEMORY_REGION(segment, size);
  munmap(segment, size);
}

void CachingAllocator::MarkFree(Blocks::iterator block) {
  block->second.free = true;
  free_by_size_.emplace(block->second.size, block->first);
}

void CachingAllocator::MarkUsed(Blocks::iterator block) {
  block->second.free = false;
  free_by_size_.erase({block->second.size, block->first});
}

}  // namespace oneflow::cpu
