#include "oneflow/backends/cuda/runtime_compiler.h"

#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "oneflow/base/dtype.h"
#include "oneflow/base/error.h"

namespace oneflow::cuda {
namespace {

constexpr const char* kDeviceHeaders =
#include "oneflow/backends/cuda/device_headers.inc"
    ;

// In place of base/dtype.h, which needs the standard library.
constexpr const char* kDTypes = R"(
namespace oneflow {
enum class DType : unsigned char { kBool, kUInt8, kInt8, kInt16, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64 };
}
)";
static_assert(kNumRealDTypes == 10, "kDTypes must list them all, in order");

void CheckNvrtc(nvrtcResult status) {
  if (status != NVRTC_SUCCESS)
    Fail("NVRTC failed: ", std::string_view(nvrtcGetErrorString(status)));
}

}  // namespace

std::string CompileForDevice(const std::string& source, int architecture) {
  int count = 0;
  CheckNvrtc(nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  CheckNvrtc(nvrtcGetSupportedArchs(known.data()));
  std::erase_if(known, [&](int other) { return other > architecture; });
  Require(!known.empty(), "NVRTC does not support compute capability ", architecture / 10, ".",
          architecture % 10);
  const int target = std::ranges::max(known);
  const std::string target_option =
      Join({"--gpu-architecture=", std::string_view(target == architecture ? "sm_" : "compute_"),
            target});
  // Each op must round its result, as it does when it runs alone.
  const std::array options{target_option.c_str(), "--std=c++20", "--fmad=false"};

  nvrtcProgram program = nullptr;
  CheckNvrtc(nvrtcCreateProgram(&program, (std::string(kDTypes) + kDeviceHeaders + source).c_str(),
                                "fused.cu", 0, nullptr, nullptr));
  const auto destroy = [](nvrtcProgram* owned) { nvrtcDestroyProgram(owned); };
  const std::unique_ptr<nvrtcProgram, decltype(destroy)> owner(&program, destroy);
  const auto fetch = [&](auto get_size, auto get) {
    size_t size = 0;
    CheckNvrtc(get_size(program, &size));
    std::string bytes(size, 0);
    CheckNvrtc(get(program, bytes.data()));
    return bytes;
  };
  if (nvrtcCompileProgram(program, options.size(), options.data()) != NVRTC_SUCCESS) {
    Fail("NVRTC failed to compile a kernel:\n", fetch(nvrtcGetProgramLogSize, nvrtcGetProgramLog));
  }
  return target == architecture ? fetch(nvrtcGetCUBINSize, nvrtcGetCUBIN)
                                : fetch(nvrtcGetPTXSize, nvrtcGetPTX);
}

}  // namespace oneflow::cuda
