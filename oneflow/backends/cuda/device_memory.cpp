#include "oneflow/backends/cuda/device_memory.h"

#include <string_view>

#include "oneflow/base/settings.h"
#include "oneflow/base/shape.h"

namespace oneflow::cuda {
namespace {

constexpr int64_t kMiB = 1 << 20;
constexpr int64_t kAlignment = 512;
// Small blocks have segments of their own, so that they do not keep large ones from merging.
constexpr int64_t kLargestSmallBlock = kMiB;
constexpr int64_t kSegmentUnit = 2 * kMiB;
constexpr int64_t kLeastLargeSegment = 32 * kMiB;
constexpr int kSegmentShift = 42;
constexpr int64_t kLargestBlock = int64_t{1} << (kSegmentShift - 1);

std::string InMiB(int64_t bytes) { return Join({CeilDiv(bytes, kMiB), " MiB"}); }

}  // namespace

class DeviceMemory::Pool final : public Allocator {
 public:
  Pool(DeviceMemory& memory, Stream& stream) : stream(stream), memory_(memory) {}

  Ref<Buffer> Allocate(int64_t bytes) override { return memory_.Allocate(*this, bytes); }
  void EmptyCache() override {
    const DeviceScope scope(memory_.index_);
    const std::shared_lock no_capture(memory_.capture_mutex_);
    const std::lock_guard lock(memory_.mutex_);
    memory_.ReleaseFreeSegments();
  }
  MemoryStats Stats() const override {
    const std::lock_guard lock(memory_.mutex_);
    return memory_.stats_;
  }
  void ResetPeaks() override {
    const std::lock_guard lock(memory_.mutex_);
    memory_.stats_.peak_allocated_bytes = memory_.stats_.allocated_bytes;
    memory_.stats_.peak_reserved_bytes = memory_.stats_.reserved_bytes;
  }

  Stream& stream;
  FreeRanges small;
  FreeRanges large;
  bool held = false;

 private:
  DeviceMemory& memory_;
};

class DeviceMemory::Block final : public Buffer {
 public:
  Block(DeviceMemory& memory, const Stream& home, void* data, int64_t place, int64_t bytes)
      : Buffer(data), memory_(memory), home_(home), place_(place), bytes_(bytes) {}
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() override {
    if (bytes_ > 0 && !IsForkedChild() && users_.Close())
      memory_.Free(place_, bytes_, std::move(users_));
  }

  void NoteUse(Stream& stream) override {
    if (&stream == &home_) return;
    const std::lock_guard lock(memory_.mutex_);
    users_.Add(stream);
  }

 private:
  DeviceMemory& memory_;
  const Stream& home_;
  int64_t place_;
  int64_t bytes_;
  StreamUsers users_;
};

DeviceMemory::DeviceMemory(int index)
    : index_(index), caches_(Environment("ONEFLOW_CUDA_CACHE") != "off") {}

Allocator& DeviceMemory::NewPool(Stream& stream) { return *new Pool(*this, stream); }

void DeviceMemory::SetHeld(Allocator& pool, bool held) {
  const std::lock_guard lock(mutex_);
  static_cast<Pool&>(pool).held = held;
}

Ref<Buffer> DeviceMemory::Allocate(Pool& pool, int64_t bytes) {
  BeginDeviceUse();
  if (bytes == 0) return MakeRef<Block>(*this, pool.stream, nullptr, 0, 0);
  const std::lock_guard lock(mutex_);
  if (bytes > kLargestBlock) FailOutOfMemory(bytes);
  if (caches_) bytes = RoundUpTo(bytes, kAlignment);
  // An event must not be queried while this thread captures.
  if (!waiting_.empty() && !pool.held) CollectWaiting();
  FreeRanges& free = bytes <= kLargestSmallBlock ? pool.small : pool.large;
  std::optional<int64_t> place = caches_ ? free.TakeBestFit(bytes) : std::nullopt;
  if (!place) place = AddSegment(pool, free, bytes);
  if (!place) FailOutOfMemory(bytes);
  stats_.allocated_bytes += bytes;
  stats_.peak_allocated_bytes = std::max(stats_.peak_allocated_bytes, stats_.allocated_bytes);
  std::byte* const data =
      segments_.at(*place >> kSegmentShift).data + *place % (int64_t{1} << kSegmentShift);
  return MakeRef<Block>(*this, pool.stream, data, *place, bytes);
}

std::optional<int64_t> DeviceMemory::AddSegment(Pool& pool, FreeRanges& free, int64_t bytes) {
  const DeviceScope scope(index_);
  void* data = nullptr;
  const auto get = [&](int64_t size) {
    const cudaError_t status = cudaMalloc(&data, size);
    if (status != cudaErrorMemoryAllocation) Check(status, "allocate memory");
    cudaGetLastError();
    return status == cudaSuccess;
  };
  const int64_t least = caches_ ? RoundUpTo(bytes, kSegmentUnit) : bytes;
  int64_t size =
      caches_ && bytes > kLargestSmallBlock ? std::max(least, kLeastLargeSegment) : least;
  if (!caches_ && stats_.reserved_bytes > stats_.allocated_bytes) ReleaseUnlessCapturing(pool);
  if (!get(size)) {
    ReleaseUnlessCapturing(pool);
    if (const std::optional<int64_t> place = free.TakeBestFit(bytes)) return place;
    size = least;
    if (!get(size)) return std::nullopt;
  }
  // Numbers are reused, since there is room for only two million.
  while (segments_.contains(next_segment_))
    next_segment_ = (next_segment_ + 1) % (int64_t{1} << (63 - kSegmentShift));
  segments_[next_segment_] = {static_cast<std::byte*>(data), size, &free, &pool};
  stats_.reserved_bytes += size;
  stats_.peak_reserved_bytes = std::max(stats_.peak_reserved_bytes, stats_.reserved_bytes);
  const int64_t place = next_segment_ << kSegmentShift;
  if (size > bytes) free.Give(place + bytes, size - bytes);
  return place;
}

void DeviceMemory::Free(int64_t place, int64_t bytes, StreamUsers users) {
  const std::lock_guard lock(mutex_);
  stats_.allocated_bytes -= bytes;
  if (users.empty()) {
    segments_.at(place >> kSegmentShift).free->Give(place, bytes);
  } else {
    waiting_.push_back({place, bytes, std::move(users)});
  }
}

void DeviceMemory::CollectWaiting() {
  std::erase_if(waiting_, [&](const Waiting& block) {
    if (!block.users.AreDone()) return false;
    segments_.at(block.place >> kSegmentShift).free->Give(block.place, block.bytes);
    return true;
  });
}

void DeviceMemory::ReleaseFreeSegments() {
  Check(cudaDeviceSynchronize(), "run the queued work");
  CollectWaiting();
  std::erase_if(segments_, [&](const auto& entry) {
    const auto& [number, segment] = entry;
    if (segment.pool->held || !segment.free->TakeExactly(number << kSegmentShift, segment.bytes))
      return false;
    cudaFree(segment.data);
    stats_.reserved_bytes -= segment.bytes;
    return true;
  });
}

// It cannot wait for another thread's capture, which needs `mutex_` to allocate.
void DeviceMemory::ReleaseUnlessCapturing(const Pool& pool) {
  if (pool.held) return;
  const std::shared_lock no_capture(capture_mutex_, std::try_to_lock);
  if (no_capture) ReleaseFreeSegments();
}

void DeviceMemory::FailOutOfMemory(int64_t bytes) const {
  const DeviceScope scope(index_);
  size_t free = 0;
  size_t total = 0;
  cudaMemGetInfo(&free, &total);
  Fail<ErrorKind::kOutOfMemory>(
      "CUDA out of memory: tried to allocate ", InMiB(bytes), " on cuda:", index_, ", which has ",
      InMiB(static_cast<int64_t>(free)), " free of ", InMiB(static_cast<int64_t>(total)),
      ". Tensors hold ", InMiB(stats_.allocated_bytes), ", and ",
      InMiB(stats_.reserved_bytes - stats_.allocated_bytes),
      " more are cached in pieces that cannot be released");
}

}  // namespace oneflow::cuda
