#include "oneflow/backends/cpu/staging.h"

namespace oneflow::cpu {
namespace {

void RequireTrue(const KernelCall& call) {
  if (*call.in[0].as<uint8_t>() != 0) return;
  const Dims letters = call.attrs.List();
  Fail(std::string(letters.begin(), letters.end()));
}

const CpuKernel kRequire("require", RequireTrue);

}  // namespace
}  // namespace oneflow::cpu
