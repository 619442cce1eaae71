#include <emulated_device.h>
#include <pthread.h>

#include <cstdio>

#include "address_space.h"
#include "grid.h"
#include "runtime.h"

// The CUDA runtime's errors, devices and launches.
namespace oneflow::emulator {
namespace {

// Few, so that small tensors already go round a grid-stride loop.
constexpr int kMultiprocessors = 2;
constexpr size_t kMaxArgumentBytes = 32764;

constinit thread_local int current_device = 0;
constinit thread_local cudaError_t last_error = cudaSuccess;
constinit thread_local cudaError_t explained = cudaSuccess;
constinit thread_local char explanation[512];
constinit std::atomic<bool> started{false};
constinit bool forked = false;

[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { forked = started; });

cudaError_t CheckDevice(int device) {
  if (const cudaError_t status = CheckUsable()) return status;
  return device >= 0 && device < TheOptions().devices
             ? cudaSuccess
             : Refuse(cudaErrorInvalidDevice, "invalid device ordinal");
}

const char* BrokenLimit(const Entry& entry, dim3 blocks, dim3 threads, size_t shared_bytes) {
  const uint64_t count = uint64_t{threads.x} * threads.y * threads.z;
  if (count == 0 || blocks.x == 0 || blocks.y == 0 || blocks.z == 0)
    return "the grid or the block is empty";
  if (blocks.x > INT32_MAX) return "grid.x is over 2^31 - 1";
  if (blocks.y > 65535 || blocks.z > 65535) return "grid.y or grid.z is over 65535";
  if (count > kMaxBlockThreads || threads.z > 64)
    return "a block has over 1024 threads, or over 64 along z";
  if (shared_bytes > kMaxSharedBytes) return "a block has over 48 KiB of shared memory";
  return entry.argument_bytes() > kMaxArgumentBytes ? "the arguments take over 32764 bytes"
                                                    : nullptr;
}

cudaError_t QueueOnDevice(cudaStream_t stream, std::function<void()> work) {
  return WithStream(stream, [&](Queues& queues, Lock& lock) {
    if (stream->device != current_device)
      return Refuse(cudaErrorInvalidResourceHandle,
                    "the stream is of another device than the current one");
    return TheOptions().stub ? cudaSuccess
                             : queues.Push(lock, stream, {std::move(work), 1U << stream->device});
  });
}

}  // namespace

int CurrentDevice() { return current_device; }

cudaError_t Refuse(cudaError_t status, const std::string& why) {
  std::snprintf(explanation, sizeof(explanation), "%s", why.c_str());
  return last_error = explained = status;
}

cudaError_t CheckUsable() {
  if (forked)
    return Refuse(cudaErrorInitializationError, "initialization error, in a forked child");
  if (TheOptions().devices == 0)
    return Refuse(cudaErrorNoDevice, "no CUDA-capable device is detected");
  if (Queues::InHostFunction())
    return Refuse(cudaErrorNotPermitted, "a host function must make no CUDA call");
  if (!started.load(std::memory_order_relaxed)) started = true;
  return cudaSuccess;
}

cudaError_t QueueLibraryCall(cudaStream_t stream, std::function<void()> work) {
  ++TheCounters().library_calls;
  return QueueOnDevice(stream, std::move(work));
}

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t status) {
  if (status == cudaSuccess) return "no error";
  return status == explained ? explanation : "an earlier error of the emulated device";
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (const cudaError_t status = CheckUsable()) return status;
  *count = TheOptions().devices;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device;
  return CheckUsable();
}

cudaError_t cudaSetDevice(int device) {
  if (const cudaError_t status = CheckDevice(device)) return status;
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {.name = "Emulated GPU"};
  properties->major = 9;
  properties->multiProcessorCount = kMultiprocessors;
  properties->totalGlobalMem = TheOptions().memory_bytes;
  return CheckDevice(device);
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  switch (attribute) {
    case cudaDevAttrMultiProcessorCount:
      *value = kMultiprocessors;
      break;
    case cudaDevAttrComputeCapabilityMajor:
      *value = 9;
      break;
    case cudaDevAttrComputeCapabilityMinor:
      *value = 0;
      break;
    default:
      return Refuse(cudaErrorInvalidValue, "that attribute is not emulated");
  }
  return CheckDevice(device);
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 blocks, dim3 threads, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  ++TheCounters().launches;
  const auto& entry = *static_cast<const Entry*>(kernel);
  if (const char* limit = BrokenLimit(entry, blocks, threads, shared_bytes))
    return Refuse(cudaErrorInvalidConfiguration, limit);
  if (TheOptions().stub) return QueueOnDevice(stream, nullptr);
  return QueueOnDevice(stream, [=, thread = entry.Bind(arguments)] {
    RunGrid(blocks, threads, shared_bytes, thread);
  });
}
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace oneflow::emulator
