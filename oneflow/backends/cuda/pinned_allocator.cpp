#include "oneflow/backends/cuda/pinned_allocator.h"

#include <bit>
#include <deque>
#include <map>
#include <mutex>

#include "oneflow/backends/cuda/stream_users.h"
#include "oneflow/base/shape.h"

namespace oneflow::cuda {
namespace {

constexpr int64_t kLeastBytes = 512;

// Eight sizes for each power of two, so that at most an eighth is wasted.
int64_t SizeClass(int64_t bytes) {
  Require<ErrorKind::kOutOfMemory>(bytes < int64_t{1} << 48, "out of memory: cannot pin ", bytes,
                                   " bytes");
  const auto unit =
      std::max(kLeastBytes, static_cast<int64_t>(std::bit_floor<uint64_t>(bytes) / 8));
  return std::max(unit, RoundUpTo(bytes, unit));
}

class PinnedAllocator final : public Allocator {
 public:
  Ref<Buffer> Allocate(int64_t bytes) override {
    BeginDeviceUse();
    bytes = SizeClass(bytes);
    const std::lock_guard lock(mutex_);
    std::deque<Cached>& cached = cached_[bytes];
    void* data = nullptr;
    // The oldest is the likeliest to be done with.
    if (!cached.empty() && cached.front().users.AreDone()) {
      data = cached.front().data;
      cached.pop_front();
    } else {
      if (cudaHostAlloc(&data, bytes, cudaHostAllocPortable) != cudaSuccess) {
        cudaGetLastError();
        ReleaseIdle();
        Check(cudaHostAlloc(&data, bytes, cudaHostAllocPortable), "pin memory");
      }
      stats_.reserved_bytes += bytes;
    }
    stats_.allocated_bytes += bytes;
    auto block = MakeRef<Block>(*this, data, bytes);
    live_[block->data()] = block.get();
    return block;
  }

  void EmptyCache() override {
    BeginDeviceUse();
    const std::lock_guard lock(mutex_);
    ReleaseIdle();
  }

  MemoryStats Stats() const override {
    const std::lock_guard lock(mutex_);
    return stats_;
  }

  bool Find(const void* address, Stream& user) {
    const std::lock_guard lock(mutex_);
    const auto after = live_.upper_bound(static_cast<const std::byte*>(address));
    if (after == live_.begin()) return false;
    Block& block = *std::prev(after)->second;
    if (address >= block.data() + block.bytes) return false;
    block.users.Add(user);
    return true;
  }

 private:
  struct Cached {
    void* data;
    StreamUsers users;
  };

  struct Block final : Buffer {
    Block(PinnedAllocator& owner, void* data, int64_t bytes)
        : Buffer(data), owner(owner), bytes(bytes) {}
    Block(const Block&) = delete;
    Block& operator=(const Block&) = delete;
    ~Block() override {
      if (IsForkedChild()) return;
      const std::lock_guard lock(owner.mutex_);
      owner.live_.erase(data());
      owner.stats_.allocated_bytes -= bytes;
      if (users.Close()) owner.cached_[bytes].push_back({data(), std::move(users)});
    }

    bool is_pinned() const override { return true; }
    void NoteUse(Stream& stream) override { owner.Find(data(), stream); }

    PinnedAllocator& owner;
    int64_t bytes;
    StreamUsers users;
  };

  void ReleaseIdle() {
    for (auto& [bytes, cached] : cached_) {
      for (; !cached.empty() && cached.front().users.AreDone(); cached.pop_front()) {
        cudaFreeHost(cached.front().data);
        stats_.reserved_bytes -= bytes;
      }
    }
  }

  mutable std::mutex mutex_;
  std::map<const std::byte*, Block*> live_;
  std::map<int64_t, std::deque<Cached>> cached_;
  MemoryStats stats_;
};

PinnedAllocator& Instance() {
  static auto* const allocator = new PinnedAllocator;
  return *allocator;
}

}  // namespace

Allocator& PinnedMemory() { return Instance(); }
bool NotePinnedUse(const void* address, Stream& stream) { return Instance().Find(address, stream); }

}  // namespace oneflow::cuda
