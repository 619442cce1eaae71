#include <cstring>

#include "address_space.h"
#include "runtime.h"

// The CUDA runtime's allocations, copies and fills.
namespace oneflow::emulator {
namespace {

unsigned BitOf(int place) { return place >= 0 ? 1U << place : 0; }

cudaError_t AllocateAt(int place, void** address, size_t bytes) {
  return WithQueues([&](Queues&, Lock&) {
    *address = bytes == 0 ? nullptr : Allocate(place, bytes);
    return *address || bytes == 0 ? cudaSuccess
                                  : Refuse(cudaErrorMemoryAllocation, "out of memory");
  });
}

cudaError_t WaitAndRelease(void* address, bool pinned) {
  return WithQueues([&](Queues& queues, Lock& lock) {
    if (!address) return cudaSuccess;
    // Any device may be using pinned memory, or copying from another device.
    for (int device = 0; device < kMaxDevices; ++device) {
      for (cudaStream_t stream : queues.StreamsOf(device)) queues.Reach(lock, stream->End());
    }
    ++TheCounters().syncs;
    return Release(address, pinned)
               ? cudaSuccess
               : Refuse(cudaErrorInvalidValue, "the address does not start an allocation");
  });
}

}  // namespace

bool IsOnCurrentDevice(const void* address, size_t bytes) {
  const Lock lock(Queues::Get().mutex());
  return PlaceOf(address, bytes) == CurrentDevice();
}

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

cudaError_t cudaMalloc(void** address, size_t bytes) {
  ++TheCounters().mallocs;
  return AllocateAt(CurrentDevice(), address, bytes);
}
cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned) {
  return AllocateAt(kPinned, address, bytes);
}
cudaError_t cudaFree(void* address) { return WaitAndRelease(address, false); }
cudaError_t cudaFreeHost(void* address) { return WaitAndRelease(address, true); }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return WithQueues([&](Queues&, Lock&) {
    *total = TheOptions().memory_bytes;
    *free = *total - BytesInUse(CurrentDevice());
    return cudaSuccess;
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  ++TheCounters().copies;
  return WithStream(stream, [&](Queues& queues, Lock& lock) {
    if (bytes == 0) return cudaSuccess;
    const int place = PlaceOf(to, bytes);
    if (place != stream->device && place != kPinned)
      return Refuse(cudaErrorInvalidValue,
                    "a fill is not within one allocation of the stream's device");
    return TheOptions().stub
               ? cudaSuccess
               : queues.Push(lock, stream, {[=] { std::memset(to, value, bytes); }, BitOf(place)});
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  ++TheCounters().copies;
  return WithStream(stream, [&](Queues& queues, Lock& lock) {
    if (bytes == 0) return cudaSuccess;
    const int target = PlaceOf(to, bytes);
    const int source = PlaceOf(from, bytes);
    if (target == kOutOfBounds || source == kOutOfBounds)
      return Refuse(cudaErrorInvalidValue, "a copy runs past the end of an allocation");
    if (kind != cudaMemcpyDefault && kind != (source >= 0 ? 2 : 0) + (target >= 0 ? 1 : 0)) {
      return Refuse(cudaErrorInvalidMemcpyDirection,
                    "a copy's direction does not fit its addresses");
    }
    if (std::abs(static_cast<const char*>(to) - static_cast<const char*>(from)) <
        static_cast<ptrdiff_t>(bytes)) {
      return Refuse(cudaErrorInvalidValue, "a copy's source and target overlap");
    }
    if (stream->capture && (target == kPageable || source == kPageable))
      return SpoilCapture(*stream->capture, "a copy of pageable memory was captured");
    const bool waits = target == kPageable || (target < 0 && source < 0 && !stream->capture);
    if (waits) ++TheCounters().syncs;
    if (TheOptions().stub) {
      if (target < 0) std::memset(to, 0, bytes);
      return cudaSuccess;
    }
    Task task{[=] { std::memcpy(to, from, bytes); }, BitOf(target) | BitOf(source)};
    if (source == kPageable && !waits) {
      // The source has been read on return, but the target may not have been written.
      task.work = [to, staged = std::string(static_cast<const char*>(from), bytes)] {
        staged.copy(static_cast<char*>(to), staged.size());
      };
    }
    const cudaError_t status = queues.Push(lock, stream, std::move(task));
    if (status != cudaSuccess || !waits) return status;
    queues.Reach(lock, stream->End());
    return queues.TakeFailure();
  });
}
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace oneflow::emulator
