#include <cmath>

#include "oneflow/backends/cpu/staging.h"
#include "oneflow/dispatch/numeric_attrs.h"

namespace oneflow::cpu {
namespace {

void ExtremeAt(const KernelCall& call) {
  const bool largest = call.attrs.As<ExtremeAtAttrs>().largest;
  const Staged places = Staged::Input(call.stream, call.in[1], DType::kInt64);
  VisitComputeType(call.out[0].dtype, [&]<class T>(T) {
    const Staged values = Staged::Input(call.stream, call.in[2], kDTypeOf<T>);
    const Staged out = Staged::Output(call.stream, call.out[0], kDTypeOf<T>);
    Copy(out.arg(), call.in[0]);
    for (int64_t i = 0, count = call.in[1].numel(), size = call.out[0].numel(); i < count; ++i) {
      const int64_t place = places.as<int64_t>()[i];
      if (place < 0 || place >= size) continue;
      const T value = values.as<T>()[i];
      T& best = out.as<T>()[place];
      if (std::isnan(value) || (largest ? value > best : value < best)) best = value;
    }
    out.Commit();
  });
}

const CpuKernel kExtremeAt("extreme_at", ExtremeAt);

}  // namespace
}  // namespace oneflow::cpu
