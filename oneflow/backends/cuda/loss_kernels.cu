#include "oneflow/backends/cuda/softmax.cuh"
#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::cuda {
namespace {

constexpr int64_t kIgnored = -1;

struct Samples {
  // A label out of range is reported, and its sample ignored.
  __device__ int64_t Label(int64_t row) const {
    if (row >= rows.count) return kIgnored;
    const auto label = labels.Element<int64_t>(row);
    if (label == ignore_index) return kIgnored;
    if (label >= 0 && label < classes) return label;
    faults.Report(FaultCode::kLabel, label, classes);
    return kIgnored;
  }

  Array logits;
  Array labels;
  Rows rows;
  int64_t classes;
  int64_t ignore_index;
  FaultSink faults;
};

template <class T, int kWidth>
__global__ void Losses(Array out, Samples samples, Teams teams) {
  for (int64_t first = teams.FirstRow(); first < samples.rows.count; first += teams.RowStep()) {
    const int64_t sample = first + teams.team();
    const int64_t label = samples.Label(sample);
    const auto [shift, total] =
        NormalizerOf<T, kWidth>(samples.logits, samples.rows[sample], teams);
    if (sample >= samples.rows.count || teams.member() != 0) continue;
    T loss = 0;
    if (label != kIgnored)
      loss = log(total) - (samples.logits.Element<T>(sample * samples.classes + label) - shift);
    out.SetElement(sample, loss);
  }
}

template <class T, int kWidth>
__global__ void LossGradients(Array out, Array grad, int64_t grad_stride, Samples samples,
                              Teams teams) {
  for (int64_t first = teams.FirstRow(); first < samples.rows.count; first += teams.RowStep()) {
    const int64_t sample = first + teams.team();
    const int64_t label = samples.Label(sample);
    const Rows::Row row = samples.rows[sample];
    const Normalizer<T> normalizer = NormalizerOf<T, kWidth>(samples.logits, row, teams);
    const T share = 1 / normalizer.total;
    const T scale = label == kIgnored ? 0 : grad.Element<T>(sample * grad_stride);
    for (int64_t i = teams.member(); i < row.length; i += teams.members()) {
      Pack<T, kWidth> item = samples.logits.Get<T, kWidth>(row[i]);
#pragma unroll
      for (int k = 0; k < kWidth; ++k) {
        const T error =
            exp(item.at[k] - normalizer.shift) * share - (i * kWidth + k == label ? 1 : 0);
        item.at[k] = label == kIgnored ? 0 : error * scale;
      }
      out.Set(row[i], item);
    }
  }
}

// The backward op has the gradient before the logits and labels.
template <bool kBackward>
void CrossEntropy(const KernelCall& call) {
  Stream& stream = call.stream;
  const Staged logits = DenseInput(stream, call.in[kBackward ? 1 : 0]);
  const Staged labels = DenseInput(stream, call.in.back());
  const Staged out = DenseOutput(stream, call.out[0]);
  const Rows rows(logits.arg().shape, 1);
  const auto launch = [&]<class T, int kWidth>(Pack<T, kWidth>) {
    const Samples samples{logits,
                          labels,
                          rows.InItemsOf(kWidth),
                          rows.length,
                          call.attrs.As<CrossEntropyAttrs>().ignore_index,
                          FaultsOf(stream)};
    const Teams teams(rows.count, samples.rows.length, true);
    const Grid grid = teams.GridFor<T>(stream, rows.count);
    if constexpr (kBackward) {
      Launch(stream, grid, LossGradients<T, kWidth>, out, call.in[0], call.in[0].strides[0],
             samples, teams);
    } else {
      Launch(stream, grid, Losses<T, kWidth>, out, samples, teams);
    }
  };
  VisitFloatItems(logits.arg().dtype, rows.length, {logits, out}, launch);
  out.Commit();
}

const CudaKernel kCrossEntropy("cross_entropy", CrossEntropy<false>);
const CudaKernel kCrossEntropyBackward("cross_entropy_backward", CrossEntropy<true>);

}  // namespace
}  // namespace oneflow::cuda
