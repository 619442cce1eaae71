#include "oneflow/backends/cuda/launch.cuh"

namespace oneflow::cuda {
namespace {

__global__ void ReportUnless(const uint8_t* holds, int64_t message, FaultSink faults) {
  if (*holds == 0) faults.Report(FaultCode::kRequirement, message);
}

void RequireTrue(const KernelCall& call) {
  const Dims letters = call.attrs.List();
  Launch(call.stream, Grid::For(call.stream, 1, 1), ReportUnless, call.in[0].as<uint8_t>(),
         RegisterFaultMessage(std::string(letters.begin(), letters.end())), FaultsOf(call.stream));
}

const CudaKernel kRequire("require", RequireTrue);

}  // namespace
}  // namespace oneflow::cuda
