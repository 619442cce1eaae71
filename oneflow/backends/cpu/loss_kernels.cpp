#include <algorithm>

#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/backends/cpu/staging.h"
#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::cpu {
namespace {

// The logits and labels of a cross-entropy call, which start at input `first`.
template <class T>
class Samples {
 public:
  static constexpr int64_t kIgnored = -1;

  Samples(const KernelCall& call, size_t first)
      : count(call.in[first].shape[0]),
        classes(call.in[first].shape[1]),
        ignore_index_(call.attrs.As<CrossEntropyAttrs>().ignore_index),
        logits_(Staged::Input(call.stream, call.in[first], kDTypeOf<T>)),
        labels_(Staged::Input(call.stream, call.in[first + 1], DType::kInt64)) {}

  const T* Logits(int64_t row) const { return logits_.as<T>() + row * classes; }
  int64_t Label(int64_t row) const {
    const int64_t label = labels_.as<int64_t>()[row];
    if (label == ignore_index_) return kIgnored;
    Require<kIndexError>(label >= 0 && label < classes, "the target ", label,
                         " is out of bounds for ", classes, " classes");
    return label;
  }

  const int64_t count;
  const int64_t classes;

 private:
  int64_t ignore_index_;
  Staged logits_;
  Staged labels_;
};

void CrossEntropy(const KernelCall& call) {
  VisitFloatType(call.in[0].dtype, [&]<class T>(T) {
    const Samples<T> samples(call, 0);
    T* losses = call.out[0].as<T>();
    ParallelFor(samples.count, GrainFor(4 * samples.classes), [&](int64_t begin, int64_t end) {
      const Staged log_probs = Staged::Scratch(call.stream, {samples.classes}, kDTypeOf<T>);
      for (int64_t row = begin; row < end; ++row) {
        const int64_t label = samples.Label(row);
        losses[row] = 0;
        if (label == samples.kIgnored) continue;
        ActiveSoftmaxLoops().Of<T>().log_softmax(log_probs.as<T>(), samples.Logits(row),
                                                 samples.classes);
        losses[row] -= log_probs.as<T>()[label];
      }
    });
  });
}

void CrossEntropyBackward(const KernelCall& call) {
  VisitFloatType(call.out[0].dtype, [&]<class T>(T) {
    const Staged grad = Staged::Input(call.stream, call.in[0], kDTypeOf<T>);
    const Samples<T> samples(call, 1);
    const Staged out = Staged::Output(call.stream, call.out[0], kDTypeOf<T>);
    ParallelFor(samples.count, GrainFor(4 * samples.classes), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const std::span<T> errors(out.as<T>() + row * samples.classes, samples.classes);
        const int64_t label = samples.Label(row);
        if (label == samples.kIgnored) {
          std::ranges::fill(errors, 0);
          continue;
        }
        ActiveSoftmaxLoops().Of<T>().softmax(errors.data(), samples.Logits(row), samples.classes);
        errors[label] -= 1;
        const T scale = grad.as<T>()[row];
        for (T& error : errors) error *= scale;
      }
    });
    out.Commit();
  });
}

const CpuKernel kCrossEntropy("cross_entropy", CrossEntropy);
const CpuKernel kCrossEntropyBackward("cross_entropy_backward", CrossEntropyBackward);

}  // namespace
}  // namespace oneflow::cpu
