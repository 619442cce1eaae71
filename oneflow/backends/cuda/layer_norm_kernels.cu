#include "oneflow/backends/cuda/arrays.cuh"
#include "oneflow/backends/cuda/building_blocks.h"
#include "oneflow/backends/cuda/teams.cuh"
#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::cuda {
namespace {

constexpr int kMostParts = 256;

template <class T>
struct Statistics {
  T mean;
  T inv_std;
};

struct Normalized {
  Array x;
  Array weight;
  Rows rows;
  double eps;
};

// Two passes, so that the variance does not cancel. The second finds the row in cache.
template <class T, int kWidth>
__device__ Statistics<T> StatisticsOf(const Normalized& job, const Rows::Row& row,
                                      const Teams& teams) {
  const auto size = static_cast<T>(job.rows.length * kWidth);
  T sum = 0;
  for (int64_t i = teams.member(); i < row.length; i += teams.members()) {
    const Pack<T, kWidth> x = job.x.Get<T, kWidth>(row[i]);
#pragma unroll
    for (const T value : x.at) sum += value;
  }
  const T mean = teams.Sum(sum) / size;
  T squares = 0;
  for (int64_t i = teams.member(); i < row.length; i += teams.members()) {
    const Pack<T, kWidth> x = job.x.Get<T, kWidth>(row[i]);
#pragma unroll
    for (const T value : x.at) squares += (value - mean) * (value - mean);
  }
  return {mean, 1 / sqrt(teams.Sum(squares) / size + static_cast<T>(job.eps))};
}

template <class T, int kWidth>
__device__ Pack<T, kWidth> Weighted(Pack<T, kWidth> item, const Array& weight, int64_t position) {
  if (!weight) return item;
  const Pack<T, kWidth> factors = weight.Get<T, kWidth>(position);
#pragma unroll
  for (int k = 0; k < kWidth; ++k) item.at[k] *= factors.at[k];
  return item;
}

template <class T, int kWidth>
__global__ void NormalizeRows(Array out, Normalized job, Array bias, Teams teams) {
  for (int64_t first = teams.FirstRow(); first < job.rows.count; first += teams.RowStep()) {
    const Rows::Row row = job.rows[first + teams.team()];
    const Statistics<T> stats = StatisticsOf<T, kWidth>(job, row, teams);
    for (int64_t i = teams.member(); i < row.length; i += teams.members()) {
      Pack<T, kWidth> item = job.x.Get<T, kWidth>(row[i]);
#pragma unroll
      for (T& value : item.at) value = (value - stats.mean) * stats.inv_std;
      item = Weighted(item, job.weight, i);
      if (bias) {
        const Pack<T, kWidth> shifts = bias.Get<T, kWidth>(i);
#pragma unroll
        for (int k = 0; k < kWidth; ++k) item.at[k] += shifts.at[k];
      }
      out.Set(row[i], item);
    }
  }
}

template <class T, int kWidth>
__global__ void InputGradients(Array out, Statistics<T>* saved, Array grad, Normalized job,
                               Teams teams) {
  const auto size = static_cast<T>(job.rows.length * kWidth);
  for (int64_t first = teams.FirstRow(); first < job.rows.count; first += teams.RowStep()) {
    const Rows::Row row = job.rows[first + teams.team()];
    const Statistics<T> stats = StatisticsOf<T, kWidth>(job, row, teams);
    if (row.length > 0 && teams.member() == 0) saved[first + teams.team()] = stats;
    TwoSums<T> sums{};
    for (int64_t i = teams.member(); i < row.length; i += teams.members()) {
      const Pack<T, kWidth> g = Weighted(grad.Get<T, kWidth>(row[i]), job.weight, i);
      const Pack<T, kWidth> x = job.x.Get<T, kWidth>(row[i]);
#pragma unroll
      for (int k = 0; k < kWidth; ++k)
        sums = sums + TwoSums<T>{g.at[k], g.at[k] * (x.at[k] - stats.mean)};
    }
    sums = teams.Sum(sums);
    const T offset = sums.first / size;
    const T slope = sums.second / size * stats.inv_std * stats.inv_std;
    for (int64_t i = teams.member(); i < row.length; i += teams.members()) {
      Pack<T, kWidth> g = Weighted(grad.Get<T, kWidth>(row[i]), job.weight, i);
      const Pack<T, kWidth> x = job.x.Get<T, kWidth>(row[i]);
#pragma unroll
      for (int k = 0; k < kWidth; ++k)
        g.at[k] = (g.at[k] - offset - (x.at[k] - stats.mean) * slope) * stats.inv_std;
      out.Set(row[i], g);
    }
  }
}

// Here a team takes a column. Both results are [part][column].
template <class T, int kWidth>
__global__ void ParameterGradients(T* of_weight, T* of_bias, const Statistics<T>* saved, Array grad,
                                   Normalized job, Teams teams) {
  const int64_t columns = job.rows.length;
  for (int64_t first = teams.FirstRow(); first < columns; first += teams.RowStep()) {
    const int64_t column = first + teams.team();
    const int64_t rows = column < columns ? job.rows.count : 0;
    TwoSums<T> sums[kWidth] = {};
    for (int64_t row = teams.FirstPosition(); row < rows; row += teams.PositionStep()) {
      const Statistics<T> stats = saved[row];
      const auto raw_x = job.x.Fetch<T, kWidth>(row * columns + column);
      const Pack<T, kWidth> g = grad.Get<T, kWidth>(row * columns + column);
      const Pack<T, kWidth> x = job.x.Decode(raw_x);
#pragma unroll
      for (int k = 0; k < kWidth; ++k)
        sums[k] = sums[k] + TwoSums<T>{g.at[k] * (x.at[k] - stats.mean) * stats.inv_std, g.at[k]};
    }
#pragma unroll
    for (int k = 0; k < kWidth; ++k) {
      const TwoSums<T> total = teams.Sum(sums[k]);
      if (column >= columns || teams.member() != 0) continue;
      const int64_t at = (blockIdx.y * columns + column) * kWidth + k;
      of_weight[at] = total.first;
      of_bias[at] = total.second;
    }
  }
}

Rows RowsOf(const KernelCall& call) {
  const Dims& shape = call.out[0].shape;
  const int64_t* const split = shape.end() - call.attrs.As<LayerNormAttrs>().num_dims;
  return {{Product({shape.begin(), split}), Product({split, shape.end()})}, 1};
}

void Forward(const KernelCall& call) {
  Stream& stream = call.stream;
  const Staged x = DenseInput(stream, call.in[0]);
  const Staged weight = DenseInput(stream, call.in[1]);
  const Staged bias = DenseInput(stream, call.in[2]);
  const Staged out = DenseOutput(stream, call.out[0]);
  const Rows rows = RowsOf(call);
  const auto launch = [&]<class T, int kWidth>(Pack<T, kWidth>) {
    const Normalized job{x, weight, rows.InItemsOf(kWidth), call.attrs.As<LayerNormAttrs>().eps};
    const Teams teams(rows.count, job.rows.length, true);
    Launch(stream, teams.GridFor<T>(stream, rows.count), NormalizeRows<T, kWidth>, out, job, bias,
           teams);
  };
  VisitFloatItems(call.out[0].dtype, rows.length, {x, weight, bias, out}, launch);
  out.Commit();
}

void Backward(const KernelCall& call) {
  Stream& stream = call.stream;
  const Staged grad = DenseInput(stream, call.in[0]);
  const Staged x = DenseInput(stream, call.in[1]);
  const Staged weight = DenseInput(stream, call.in[2]);
  const Staged out = DenseOutput(stream, call.out[0]);
  const Rows rows = RowsOf(call);
  const auto launch = [&]<class T, int kWidth>(Pack<T, kWidth>) {
    const Normalized job{x, weight, rows.InItemsOf(kWidth), call.attrs.As<LayerNormAttrs>().eps};
    const int64_t columns = job.rows.length;
    const Staged saved = Staged::Scratch(stream, {rows.count, 2}, kDTypeOf<T>);
    const Teams by_row(rows.count, columns, true);
    Launch(stream, by_row.GridFor<TwoSums<T>>(stream, rows.count), InputGradients<T, kWidth>, out,
           saved.as<Statistics<T>>(), grad, job, by_row);

    const Teams by_column(columns, rows.count, false);
    const int parts = by_column.Parts(stream, columns, rows.count, kMostParts);
    std::array<Staged, 2> sums;
    for (size_t i = 0; i < sums.size(); ++i) {
      Dims shape = call.out[1 + i].shape;
      shape.insert_at(0, parts);
      sums[i] = parts > 1 ? Staged::Scratch(stream, shape, kDTypeOf<T>)
                          : DenseOutput(stream, call.out[1 + i]);
    }
    Launch(stream, by_column.GridFor<TwoSums<T>>(stream, columns, parts),
           ParameterGradients<T, kWidth>, sums[0].template as<T>(), sums[1].template as<T>(),
           saved.as<Statistics<T>>(), grad, job, by_column);
    for (size_t i = 0; i < sums.size(); ++i)
      parts > 1 ? SumInto(stream, call.out[1 + i], sums[i].arg(), Bit(0)) : sums[i].Commit();
  };
  VisitFloatItems(call.out[0].dtype, rows.length, {grad, x, weight, out}, launch);
  out.Commit();
}

const CudaKernel kLayerNorm("layer_norm", Forward);
const CudaKernel kLayerNormBackward("layer_norm_backward", Backward);

}  // namespace
}  // namespace oneflow::cuda
