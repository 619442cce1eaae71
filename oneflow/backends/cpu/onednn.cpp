#include "oneflow/backends/cpu/onednn.h"

#include "oneflow/backends/cpu/isa.h"
#include "oneflow/base/error.h"

namespace oneflow::cpu::onednn {

const dnnl::engine& Engine() {
  static const dnnl::engine* const engine = [] {
#if defined(__x86_64__)
    // Its kernels for a wider set would want wider channel blocks than we pack.
    if (ActiveIsa() == Isa::kAvx2) dnnl::set_max_cpu_isa(dnnl::cpu_isa::avx2);
#endif
    return new dnnl::engine(dnnl::engine::kind::cpu, 0);
  }();
  return *engine;
}

dnnl::stream& ThreadStream() {
  thread_local dnnl::stream stream(Engine());
  return stream;
}

void RequireSuccess(dnnl_status_t status) {
  Require<ErrorKind::kOutOfMemory>(status != dnnl_out_of_memory, "out of memory in oneDNN");
  Require(status == dnnl_success, "oneDNN failed with status ", static_cast<int>(status));
}

}  // namespace oneflow::cpu::onednn
