#include "oneflow/backends/cpu/rows_along.h"

namespace oneflow::cpu {
namespace {

template <bool kLog>
void Softmax(const KernelCall& call) {
  VisitFloatType(call.out[0].dtype, [&]<class T>(T) {
    const SoftmaxLoopsOf<T>& loops = ActiveSoftmaxLoops().Of<T>();
    ForEachRow<T, T>(call, [&](T* out, const T* in, const T*, int64_t length) {
      (kLog ? loops.log_softmax : loops.softmax)(out, in, length);
    });
  });
}

template <bool kLog>
void SoftmaxBackward(const KernelCall& call) {
  VisitFloatType(call.out[0].dtype, [&]<class T>(T) {
    const SoftmaxLoopsOf<T>& loops = ActiveSoftmaxLoops().Of<T>();
    ForEachRow<T, T>(call, kLog ? loops.log_softmax_backward : loops.softmax_backward);
  });
}

void Cumsum(const KernelCall& call) {
  const bool reverse = call.attrs.As<AlongAttrs>().reverse;
  VisitComputeType(call.out[0].dtype, [&]<class T>(T) {
    ForEachRow<T, T>(call, [&](T* out, const T* in, const T*, int64_t length) {
      std::conditional_t<std::is_integral_v<T>, int64_t, double> total = 0;
      const int64_t step = reverse ? -1 : 1;
      int64_t i = reverse ? length - 1 : 0;
      // Each addition to the total waits for the last, so floats first meet in pairs.
      for (; std::is_same_v<T, float> && length >= 2; length -= 2, i += 2 * step) {
        const decltype(total) first = in[i];
        const decltype(total) both = first + in[i + step];
        out[i] = static_cast<T>(total + first);
        total += both;
        out[i + step] = static_cast<T>(total);
      }
      for (; length > 0; --length, i += step) {
        total += in[i];
        out[i] = static_cast<T>(total);
      }
    });
  });
}

const CpuKernel kSoftmax("softmax", Softmax<false>, PackedUse::kReads);
const CpuKernel kLogSoftmax("log_softmax", Softmax<true>, PackedUse::kReads);
const CpuKernel kSoftmaxBackward("softmax_backward", SoftmaxBackward<false>, PackedUse::kReads);
const CpuKernel kLogSoftmaxBackward("log_softmax_backward", SoftmaxBackward<true>,
                                    PackedUse::kReads);
const CpuKernel kCumsum("cumsum", Cumsum, PackedUse::kReads);

}  // namespace
}  // namespace oneflow::cpu
