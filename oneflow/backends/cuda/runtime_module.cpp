#include "oneflow/backends/cuda/runtime_module.h"

#include "oneflow/backends/cuda/device_context.h"
#include "oneflow/backends/cuda/runtime_compiler.h"
#include "oneflow/base/plan_cache.h"

namespace oneflow::cuda {
namespace {

constexpr size_t kCachedModules = 512;

int ArchitectureOf(int device) {
  int major = 0;
  int minor = 0;
  Check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device),
        "query the device");
  Check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device),
        "query the device");
  return major * 10 + minor;
}

}  // namespace

std::shared_ptr<const RuntimeModule> RuntimeModule::For(DeviceContext& context,
                                                        const std::string& source) {
  static auto* const cache =
      new PlanCache<std::pair<int, std::string>, RuntimeModule>(kCachedModules);
  return cache->Get({context.index(), source},
                    [&] { return std::make_shared<RuntimeModule>(context, source); });
}

RuntimeModule::RuntimeModule(DeviceContext& context, const std::string& source)
    : context_(context), image_(CompileForDevice(source, ArchitectureOf(context.index()))) {
  const DeviceScope scope(context.index());
  Check(cudaLibraryLoadData(&library_, image_.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
        "load a compiled kernel");
}

RuntimeModule::~RuntimeModule() {
  if (IsForkedChild()) return;
  // Its kernels may still be queued.
  for (Stream* stream : context_.StreamsInUse())
    cudaStreamSynchronize(CudaStream::Of(*stream).handle());
  cudaLibraryUnload(library_);
}

const void* RuntimeModule::Find(const char* name) const {
  cudaKernel_t kernel = nullptr;
  Check(cudaLibraryGetKernel(&kernel, library_, name), "find a compiled kernel");
  return kernel;
}

}  // namespace oneflow::cuda
