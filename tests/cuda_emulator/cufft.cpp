#include <cufft.h>

#include <complex>
#include <map>
#include <mutex>
#include <numbers>

#include "stand_in.h"

// Dense 1-d complex transforms, by their definition. It is stricter than the real one: it wants a
// work area for each call.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
namespace oneflow::emulator {
namespace {

constexpr size_t kWorkBytes = 256;

struct FftPlan {
  cufftType type{};
  int64_t length = 0;
  int64_t count = 0;
  cudaStream_t stream = nullptr;
  void* work = nullptr;
};

std::mutex plans_mutex;
std::map<cufftHandle, FftPlan> plans;
cufftHandle last_handle = 0;

cufftResult WithPlan(cufftHandle handle, const auto& use) {
  const std::lock_guard lock(plans_mutex);
  const auto found = plans.find(handle);
  if (found == plans.end()) return CUFFT_INVALID_PLAN;
  use(found->second);
  return CUFFT_SUCCESS;
}

template <class Pair>
cufftResult Execute(cufftHandle handle, cufftType type, Pair* in, Pair* out, int direction) {
  FftPlan plan;
  WithPlan(handle, [&](FftPlan& found) {
    plan = found;
    found.work = nullptr;
  });
  if (plan.type != type) return CUFFT_INVALID_PLAN;
  if (!plan.work || !IsOnCurrentDevice(plan.work, kWorkBytes)) return CUFFT_NO_WORKSPACE;
  for (const Pair* data : {in, out}) {
    if (reinterpret_cast<uintptr_t>(data) % sizeof(Pair) != 0 ||
        !IsOnCurrentDevice(data, plan.length * plan.count * sizeof(Pair)))
      return CUFFT_INVALID_VALUE;
  }
  const auto work = [=] {
    std::memset(plan.work, 0xff, kWorkBytes);
    const int64_t n = plan.length;
    std::vector<std::complex<double>> roots;
    roots.reserve(n);
    for (int64_t k = 0; k < n; ++k)
      roots.push_back(std::polar(1.0, direction * 2 * std::numbers::pi * k / n));
    for (int64_t first = 0; first < n * plan.count; first += n) {
      const std::vector<Pair> row(in + first, in + first + n);
      for (int64_t k = 0; k < n; ++k) {
        std::complex<double> sum;
        for (int64_t j = 0; j < n; ++j)
          sum += std::complex<double>(row[j].x, row[j].y) * roots[j * k % n];
        out[first + k].x = sum.real();
        out[first + k].y = sum.imag();
      }
    }
  };
  return QueueLibraryCall(plan.stream, work) == cudaSuccess ? CUFFT_SUCCESS : CUFFT_EXEC_FAILED;
}

}  // namespace

extern "C" {

cufftResult cufftCreate(cufftHandle* handle) {
  const std::lock_guard lock(plans_mutex);
  plans[*handle = ++last_handle] = {};
  return CUFFT_SUCCESS;
}

cufftResult cufftDestroy(cufftHandle handle) {
  const std::lock_guard lock(plans_mutex);
  return plans.erase(handle) == 1 ? CUFFT_SUCCESS : CUFFT_INVALID_PLAN;
}

cufftResult cufftSetAutoAllocation(cufftHandle handle, int automatic) {
  return automatic == 0 ? WithPlan(handle, [](FftPlan&) {}) : CUFFT_NOT_SUPPORTED;
}

cufftResult cufftMakePlanMany64(cufftHandle handle, int rank, long long* sizes, long long* in_sizes,
                                long long, long long, long long* out_sizes, long long, long long,
                                cufftType type, long long count, size_t* work_bytes) {
  if (rank != 1 || in_sizes || out_sizes) return CUFFT_NOT_SUPPORTED;
  if (sizes[0] < 1 || count < 1) return CUFFT_INVALID_SIZE;
  *work_bytes = kWorkBytes;
  return WithPlan(handle, [&](FftPlan& plan) { plan = {type, sizes[0], count}; });
}

cufftResult cufftSetStream(cufftHandle handle, cudaStream_t stream) {
  return WithPlan(handle, [&](FftPlan& plan) { plan.stream = stream; });
}

cufftResult cufftSetWorkArea(cufftHandle handle, void* work) {
  return WithPlan(handle, [&](FftPlan& plan) { plan.work = work; });
}

cufftResult cufftExecC2C(cufftHandle handle, cufftComplex* in, cufftComplex* out, int direction) {
  return Execute(handle, CUFFT_C2C, in, out, direction);
}

cufftResult cufftExecZ2Z(cufftHandle handle, cufftDoubleComplex* in, cufftDoubleComplex* out,
                         int direction) {
  return Execute(handle, CUFFT_Z2Z, in, out, direction);
}
}

}  // namespace oneflow::emulator
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
