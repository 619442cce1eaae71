#include <algorithm>
#include <cmath>
#include <vector>

#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/backends/cpu/staging.h"
#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::cpu {
namespace {

// Stages the arguments with the op's dimension innermost, and calls `body(out, first input, last
// input, length)` for each row.
template <class Out, class T>
void ForEachRow(const KernelCall& call, FunctionRef<void(Out*, const T*, const T*, int64_t)> body) {
  const int64_t dim = call.attrs.As<AlongAttrs>().dim;
  const auto stage = [&](const TensorArg& arg) {
    return Staged::Input(call.stream, arg, kDTypeOf<T>, Layout::DimLast(arg.shape, dim));
  };
  const auto length_of = [&](const TensorArg& arg) { return arg.rank() == 0 ? 1 : arg.shape[dim]; };
  const Staged first = stage(call.in[0]);
  const Staged last = call.in.size() > 1 ? stage(call.in[1]) : first;
  const Staged out = Staged::Output(call.stream, call.out[0], kDTypeOf<Out>,
                                    Layout::DimLast(call.out[0].shape, dim));
  const int64_t length = length_of(call.in[0]);
  const int64_t out_length = length_of(call.out[0]);
  ParallelFor(call.in[0].numel() / length, GrainFor(4 * length), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      body(out.as<Out>() + row * out_length, first.as<T>() + row * length,
           last.as<T>() + row * length, length);
    }
  });
  out.Commit();
}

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
      for (int64_t step = 0; step < length; ++step) {
        const int64_t i = reverse ? length - 1 - step : step;
        total += in[i];
        out[i] = static_cast<T>(total);
      }
    });
  });
}

// An integer that orders as the value does, with NaN on top and the two zeros equal.
template <class T>
int64_t SortKey(T value) {
  if constexpr (std::is_integral_v<T>) {
    return value;
  } else {
    if (std::isnan(value)) return INT64_MAX;
    const auto magnitude = std::bit_cast<int64_t>(std::abs(static_cast<double>(value)));
    return value < 0 ? -magnitude : magnitude;
  }
}

void Argsort(const KernelCall& call) {
  const auto attrs = call.attrs.As<AlongAttrs>();
  VisitComputeType(call.in[0].dtype, [&]<class T>(T) {
    ForEachRow<int64_t, T>(call, [&](int64_t* out, const T* in, const T*, int64_t length) {
      // The position breaks ties, which makes any sort stable.
      std::vector<std::pair<int64_t, int64_t>> entries(length);
      for (int64_t i = 0; i < length; ++i)
        entries[i] = {attrs.reverse ? ~SortKey(in[i]) : SortKey(in[i]), i};
      const auto last = entries.begin() + attrs.count;
      std::nth_element(entries.begin(), last, entries.end());
      std::sort(entries.begin(), last);
      for (int64_t i = 0; i < attrs.count; ++i) out[i] = entries[i].second;
    });
  });
}

const CpuKernel kSoftmax("softmax", Softmax<false>, PackedUse::kReads);
const CpuKernel kLogSoftmax("log_softmax", Softmax<true>, PackedUse::kReads);
const CpuKernel kSoftmaxBackward("softmax_backward", SoftmaxBackward<false>, PackedUse::kReads);
const CpuKernel kLogSoftmaxBackward("log_softmax_backward", SoftmaxBackward<true>,
                                    PackedUse::kReads);
const CpuKernel kCumsum("cumsum", Cumsum, PackedUse::kReads);
const CpuKernel kArgsort("argsort", Argsort, PackedUse::kReads);

}  // namespace
}  // namespace oneflow::cpu
