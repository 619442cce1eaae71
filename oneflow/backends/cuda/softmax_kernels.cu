#include "oneflow/backends/cuda/softmax.cuh"
#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::cuda {
namespace {

template <class T, int kWidth>
__global__ void SoftmaxRows(Array out, Array in, Rows rows, Teams teams, bool logarithm) {
  for (int64_t first = teams.FirstRow(); first < rows.count; first += teams.RowStep()) {
    const Rows::Row row = rows[first + teams.team()];
    const Normalizer<T> normalizer = NormalizerOf<T, kWidth>(in, row, teams);
    const T factor = logarithm ? log(normalizer.total) : 1 / normalizer.total;
    for (int64_t i = teams.member(); i < row.length; i += teams.members()) {
      Pack<T, kWidth> item = in.Get<T, kWidth>(row[i]);
#pragma unroll
      for (T& value : item.at) {
        value -= normalizer.shift;
        value = logarithm ? value - factor : exp(value) * factor;
      }
      out.Set(row[i], item);
    }
  }
}

template <class T, int kWidth>
__global__ void SoftmaxBackwardRows(Array out, Array grad, Array result, Rows rows, Teams teams,
                                    bool logarithm) {
  for (int64_t first = teams.FirstRow(); first < rows.count; first += teams.RowStep()) {
    const Rows::Row row = rows[first + teams.team()];
    T total = 0;
    for (int64_t i = teams.member(); i < row.length; i += teams.members()) {
      const Pack<T, kWidth> g = grad.Get<T, kWidth>(row[i]);
      const Pack<T, kWidth> y = logarithm ? g : result.Get<T, kWidth>(row[i]);
#pragma unroll
      for (int k = 0; k < kWidth; ++k) total += logarithm ? g.at[k] : g.at[k] * y.at[k];
    }
    total = teams.Sum(total);
    for (int64_t i = teams.member(); i < row.length; i += teams.members()) {
      Pack<T, kWidth> g = grad.Get<T, kWidth>(row[i]);
      const Pack<T, kWidth> y = result.Get<T, kWidth>(row[i]);
#pragma unroll
      for (int k = 0; k < kWidth; ++k)
        g.at[k] = logarithm ? g.at[k] - exp(y.at[k]) * total : y.at[k] * (g.at[k] - total);
      out.Set(row[i], g);
    }
  }
}

// The backward ops have a second input.
template <bool kLog>
void Softmax(const KernelCall& call) {
  Stream& stream = call.stream;
  const bool backward = call.in.size() > 1;
  const Staged first = DenseInput(stream, call.in[0]);
  const Staged second = backward ? DenseInput(stream, call.in[1]) : Staged();
  const Staged out = DenseOutput(stream, call.out[0]);
  const Rows elements(call.out[0].shape, call.attrs.As<AlongAttrs>().dim);
  const auto launch = [&]<class T, int kWidth>(Pack<T, kWidth>) {
    const Rows rows = elements.InItemsOf(kWidth);
    const Teams teams(rows.count, rows.length, rows.adjacent());
    const Grid grid = teams.GridFor<T>(stream, rows.count);
    if (backward) {
      Launch(stream, grid, SoftmaxBackwardRows<T, kWidth>, out, first, second, rows, teams, kLog);
    } else {
      Launch(stream, grid, SoftmaxRows<T, kWidth>, out, first, rows, teams, kLog);
    }
  };
  VisitFloatItems(call.out[0].dtype, elements.run(), {out, first, second}, launch);
  out.Commit();
}

const CudaKernel kSoftmax("softmax", Softmax<false>);
const CudaKernel kLogSoftmax("log_softmax", Softmax<true>);
const CudaKernel kSoftmaxBackward("softmax_backward", Softmax<false>);
const CudaKernel kLogSoftmaxBackward("log_softmax_backward", Softmax<true>);

}  // namespace
}  // namespace oneflow::cuda
