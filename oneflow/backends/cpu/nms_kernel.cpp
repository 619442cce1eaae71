#include <algorithm>

#include "oneflow/backends/cpu/staging.h"
#include "oneflow/dispatch/numeric_attrs.h"

namespace oneflow::cpu {
namespace {

template <class T>
T Area(const T* box) {
  return (box[2] - box[0]) * (box[3] - box[1]);
}

template <class T>
T Overlap(const T* a, const T* b) {
  const T width = std::max<T>(std::min(a[2], b[2]) - std::max(a[0], b[0]), 0);
  const T height = std::max<T>(std::min(a[3], b[3]) - std::max(a[1], b[1]), 0);
  return width * height / (Area(a) + Area(b) - width * height);
}

void Nms(const KernelCall& call) {
  const double threshold = call.attrs.As<NmsAttrs>().threshold;
  const int64_t count = call.out[0].numel();
  auto* const keep = call.out[0].as<bool>();
  std::fill_n(keep, count, true);
  VisitFloatType(call.in[0].dtype, [&]<class T>(T) {
    const Staged staged = Staged::Input(call.stream, call.in[0], kDTypeOf<T>);
    const T* const boxes = staged.as<T>();
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t j = i + 1; keep[i] && j < count; ++j)
        keep[j] = keep[j] && !(Overlap(boxes + 4 * i, boxes + 4 * j) > threshold);
    }
  });
}

const CpuKernel kNms("nms", Nms);

}  // namespace
}  // namespace oneflow::cpu
