#pragma once

#include <cuda_runtime_api.h>

namespace oneflow::cuda {

[[noreturn, gnu::cold]] void ThrowCudaError(cudaError_t status, const char* action);

// `action` completes "CUDA failed to ...".
inline void Check(cudaError_t status, const char* action) {
  if (status != cudaSuccess) [[unlikely]] {
    ThrowCudaError(status, action);
  }
}

// Whether this process is the child of one that had used a device, and so must make no CUDA call.
bool IsForkedChild();
// Raises in such a child. Otherwise notes that a device is being used.
void BeginDeviceUse();
bool HasUsedDevice();
// Even counting the devices starts the driver, which a child cannot then use.
void NoteDriverStarted();

// Makes a device the runtime's current one, for the calls that take none. Other libraries in the
// process share that setting, so it is put back.
class DeviceScope {
 public:
  explicit DeviceScope(int index);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  int previous_ = -1;
};

}  // namespace oneflow::cuda
