#include "oneflow/backends/cuda/check.h"

#include <pthread.h>

#include <atomic>
#include <string_view>

#include "oneflow/base/error.h"

namespace oneflow::cuda {
namespace {

constinit std::atomic<bool> used{false};
constinit std::atomic<bool> driver_started{false};
constinit bool forked = false;
constinit thread_local int open_scopes = 0;
constinit thread_local bool has_context = false;

[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { forked = driver_started; });

}  // namespace

void ThrowCudaError(cudaError_t status, const char* action) {
  cudaGetLastError();  // Clears it, unless it has spoilt the context.
  Throw(status == cudaErrorMemoryAllocation ? ErrorKind::kOutOfMemory : ErrorKind::kRuntime,
        {"CUDA failed to ", action, ": ", std::string_view(cudaGetErrorString(status))});
}

void NoteDriverStarted() { driver_started = true; }
bool IsForkedChild() { return forked; }
bool HasUsedDevice() { return used && !forked; }

void BeginDeviceUse() {
  Require(!forked,
          "CUDA cannot be used in a process that was forked after its parent had used it. Start "
          "the process with 'spawn'");
  if (!used.load(std::memory_order_relaxed)) used = true;
}

DeviceScope::DeviceScope(int index) {
  BeginDeviceUse();
  int current = 0;
  Check(cudaGetDevice(&current), "find the current device");
  // A new thread reports device 0 but has no context, without which cuBLAS's launches fail.
  if (current != index || !has_context) Check(cudaSetDevice(index), "select a device");
  has_context = true;
  // Selecting a device starts it. Device 0 is merely a thread's default, and going back to it would
  // take memory there in a process that has chosen another.
  if (current != index && (current != 0 || open_scopes > 0)) previous_ = current;
  ++open_scopes;
}

DeviceScope::~DeviceScope() {
  --open_scopes;
  if (previous_ >= 0) cudaSetDevice(previous_);
}

}  // namespace oneflow::cuda
