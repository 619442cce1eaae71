#pragma once

#include <memory>
#include <string>

#include "oneflow/backends/cuda/stream.h"

namespace oneflow::cuda {

// Kernels that NVRTC compiled for one device.
class RuntimeModule {
 public:
  // Cached by source, which is as for CompileForDevice.
  static std::shared_ptr<const RuntimeModule> For(DeviceContext& context,
                                                  const std::string& source);

  RuntimeModule(DeviceContext& context, const std::string& source);
  RuntimeModule(const RuntimeModule&) = delete;
  RuntimeModule& operator=(const RuntimeModule&) = delete;
  ~RuntimeModule();

  // An extern "C" kernel, for CudaStream::LaunchKernel.
  const void* Find(const char* name) const;

 private:
  DeviceContext& context_;
  std::string image_;  // The runtime may read it as late as the first launch.
  cudaLibrary_t library_ = nullptr;
};

}  // namespace oneflow::cuda
