#include "oneflow/backends/cuda/arrays.cuh"
#include "oneflow/dispatch/numeric_attrs.h"

namespace oneflow::cuda {
namespace {

using Bits = unsigned long long;

// T is double or int64_t. The order of arrival does not change the result.
template <class T>
__global__ void Improve(Bits* best, int64_t size, Array places, Array values, int64_t count,
                        bool largest) {
  for (int64_t i = FirstItem(); i < count; i += ItemStep()) {
    const auto place = places.Element<int64_t>(i);
    if (place < 0 || place >= size) continue;
    const T value = values.Element<T>(i);
    Bits offered = 0;
    memcpy(&offered, &value, sizeof(T));
    for (Bits seen = best[place];;) {
      T current;
      memcpy(&current, &seen, sizeof(T));
      if (!isnan(static_cast<double>(value)) && !(largest ? value > current : value < current))
        break;
      const Bits found = atomicCAS(best + place, seen, offered);
      if (found == seen) break;
      seen = found;
    }
  }
}

void ExtremeAt(const KernelCall& call) {
  Stream& stream = call.stream;
  const bool floating = IsFloating(call.out[0].dtype);
  const Staged out =
      Staged::Output(stream, call.out[0], floating ? DType::kFloat64 : DType::kInt64);
  Copy(stream, out.arg(), call.in[0]);
  const int64_t count = call.in[1].numel();
  Launch(stream, Grid::For(stream, count), floating ? Improve<double> : Improve<int64_t>,
         out.as<Bits>(), call.out[0].numel(), DenseInput(stream, call.in[1]),
         DenseInput(stream, call.in[2]), count, call.attrs.As<ExtremeAtAttrs>().largest);
  out.Commit();
}

const CudaKernel kExtremeAt("extreme_at", ExtremeAt);

}  // namespace
}  // namespace oneflow::cuda
