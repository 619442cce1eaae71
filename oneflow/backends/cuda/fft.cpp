#include <cufft.h>

#include <map>

#include "oneflow/backends/cuda/kernel_registration.h"
#include "oneflow/backends/cuda/library_state.h"
#include "oneflow/dispatch/numeric_attrs.h"

namespace oneflow::cuda {
namespace {

constexpr size_t kMostPlans = 256;

void CheckFft(cufftResult status, const char* action) {
  if (status == CUFFT_SUCCESS) return;
  cudaGetLastError();
  Throw(status == CUFFT_ALLOC_FAILED ? ErrorKind::kOutOfMemory : ErrorKind::kRuntime,
        {"cuFFT failed to ", action, ": error ", static_cast<int>(status)});
}

class FftPlans {
 public:
  struct Plan {
    cufftHandle handle = 0;
    size_t work_bytes = 0;
    // A replay reads the plan's tables, so it stays.
    bool is_captured = false;
  };

  explicit FftPlans(CudaStream&) {}

  const Plan& For(CudaStream& stream, cufftType type, long long length, long long count) {
    const std::tuple key{type, length, count};
    if (!plans_.contains(key)) {
      if (plans_.size() >= kMostPlans && !stream.is_capturing()) Evict(stream);
      plans_.emplace(key, Make(type, length, count));
    }
    Plan& plan = plans_[key];
    plan.is_captured |= stream.is_capturing();
    return plan;
  }

 private:
  static Plan Make(cufftType type, long long length, long long count) {
    Plan plan;
    CheckFft(cufftCreate(&plan.handle), "start");
    cufftResult status = cufftSetAutoAllocation(plan.handle, 0);
    if (status == CUFFT_SUCCESS) {
      status = cufftMakePlanMany64(plan.handle, 1, &length, nullptr, 1, length, nullptr, 1, length,
                                   type, count, &plan.work_bytes);
    }
    if (status != CUFFT_SUCCESS) cufftDestroy(plan.handle);
    CheckFft(status, "plan a transform");
    return plan;
  }

  void Evict(CudaStream& stream) {
    stream.Sync();
    std::erase_if(plans_, [](const auto& entry) {
      if (!entry.second.is_captured) cufftDestroy(entry.second.handle);
      return !entry.second.is_captured;
    });
  }

  std::map<std::tuple<cufftType, long long, long long>, Plan> plans_;
};

// In place on the result, which is dense and aligned whatever the input is.
void Fft(const KernelCall& call) {
  CudaStream& stream = CudaStream::Of(call.stream);
  const TensorArg& out = call.out[0];
  Copy(stream, out, call.in[0]);
  const int64_t length = out.shape[out.rank() - 2];
  const bool wide = out.dtype == DType::kFloat64;
  const int direction = call.attrs.As<FftAttrs>().inverse ? CUFFT_INVERSE : CUFFT_FORWARD;
  WithLibrary<FftPlans>(stream, [&](FftPlans& plans) {
    const FftPlans::Plan& plan =
        plans.For(stream, wide ? CUFFT_Z2Z : CUFFT_C2C, length, out.numel() / (2 * length));
    const Ref<Buffer> work = stream.allocator().Allocate(static_cast<int64_t>(plan.work_bytes) + 1);
    CheckFft(cufftSetStream(plan.handle, stream.handle()), "select a stream");
    CheckFft(cufftSetWorkArea(plan.handle, work->data()), "take a work area");
    auto* const doubles = out.as<cufftDoubleComplex>();
    auto* const floats = out.as<cufftComplex>();
    CheckFft(wide ? cufftExecZ2Z(plan.handle, doubles, doubles, direction)
                  : cufftExecC2C(plan.handle, floats, floats, direction),
             "transform");
  });
}

const CudaKernel kFft("fft", Fft);

}  // namespace
}  // namespace oneflow::cuda
