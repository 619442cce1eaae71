#include <limits>

#include "oneflow/backends/cuda/arrays.cuh"
#include "oneflow/backends/cuda/building_blocks.h"
#include "oneflow/dispatch/op_attrs.h"

// A thread makes one item of the result. A gradient gathers from the windows that cover its pixel,
// so nothing needs atomics.
namespace oneflow::cuda {
namespace {

struct Range {
  int64_t begin;
  int64_t end;
};

struct Window {
  int64_t begin;
  int64_t end;
  int64_t weight;  // Its factor of an average's divisor.
};

// The windows along one axis.
struct Windows {
  Windows(const PoolAxis& axis, bool count_padding)
      : input(axis.input),
        output(axis.output),
        stride(axis.stride),
        dilation(axis.dilation),
        padding(axis.padding),
        extent(axis.kernel == 0 ? 0 : (axis.kernel - 1) * axis.dilation + 1),
        count_padding(count_padding) {}

  __device__ Window At(int64_t index) const {
    if (extent == 0) {
      const int64_t begin = output.Quotient(index * input.value);
      const int64_t end = output.Quotient((index + 1) * input.value - 1) + 1;
      return {begin, end, end - begin};
    }
    const int64_t first = index * stride.value - padding;
    const int64_t padded_end = min(first + extent, input.value + padding);
    const int64_t begin =
        first < 0 ? first + (dilation.Quotient(-first - 1) + 1) * dilation.value : first;
    const int64_t end = min(padded_end, input.value);
    return {begin, end, count_padding ? padded_end - first : end - begin};
  }

  // The windows that reach from before a position to beyond it.
  __device__ Range Covering(int64_t position) const {
    if (extent == 0) {
      return {input.Quotient(position * output.value),
              input.Quotient((position + 1) * output.value - 1) + 1};
    }
    const int64_t padded = position + padding;
    return {padded < extent ? 0 : stride.Quotient(padded - extent) + 1,
            min(stride.Quotient(padded) + 1, output.value)};
  }

  WideDivisor input, output, stride, dilation;
  int64_t padding;
  int64_t extent;  // 0 for adaptive windows.
  bool count_padding;
};

// All tensors are [plane][y][x][lane]. The lanes are the items of a pixel if channels are
// innermost, and otherwise there is one.
struct Pooling {
  struct Place {
    int64_t plane, y, x, lane;
  };

  __device__ Place PlaceOf(int64_t item, const WideDivisor& height,
                           const WideDivisor& width) const {
    const int64_t lane = lanes.Split(item);
    const int64_t x = width.Split(item);
    const int64_t y = height.Split(item);
    return {item, y, x, lane};
  }
  __device__ int64_t Large(const Place& at, int64_t y, int64_t x) const {
    return ((at.plane * rows.input.value + y) * columns.input.value + x) * lanes.value + at.lane;
  }
  __device__ int64_t Small(const Place& at, int64_t y, int64_t x) const {
    return ((at.plane * rows.output.value + y) * columns.output.value + x) * lanes.value + at.lane;
  }
  __device__ int64_t DivisorOf(const Window& row, const Window& column) const {
    return divisor != 0 ? divisor : row.weight * column.weight;
  }

  Array out;
  Array in;
  int32_t* indices;  // Null for an average.
  Windows rows;
  Windows columns;
  WideDivisor lanes;
  int64_t items;  // Of the result.
  int64_t divisor;
  FaultSink faults;
};

template <class T, int kWidth>
__global__ void Largest(Pooling job) {
  for (int64_t i = FirstItem(); i < job.items; i += ItemStep()) {
    const Pooling::Place at = job.PlaceOf(i, job.rows.output, job.columns.output);
    const Window row = job.rows.At(at.y);
    const Window column = job.columns.At(at.x);
    // A dilated window can step over the whole input.
    const bool empty = row.begin >= row.end || column.begin >= column.end;
    Pack<T, kWidth> best;
    Pack<int32_t, kWidth> source;
#pragma unroll
    for (int k = 0; k < kWidth; ++k) {
      best.at[k] = -std::numeric_limits<T>::infinity();
      source.at[k] =
          empty ? 0 : static_cast<int32_t>(row.begin * job.columns.input.value + column.begin);
    }
    for (int64_t y = row.begin; y < row.end; y += job.rows.dilation.value) {
      for (int64_t x = column.begin; x < column.end; x += job.columns.dilation.value) {
        const Pack<T, kWidth> item = job.in.Get<T, kWidth>(job.Large(at, y, x));
#pragma unroll
        for (int k = 0; k < kWidth; ++k) {
          // NOLINTNEXTLINE(misc-redundant-expression): a NaN wins.
          if (item.at[k] > best.at[k] || item.at[k] != item.at[k]) {
            best.at[k] = item.at[k];
            source.at[k] = static_cast<int32_t>(y * job.columns.input.value + x);
          }
        }
      }
    }
    job.out.Set(i, best);
    *Aligned(reinterpret_cast<Pack<int32_t, kWidth>*>(job.indices) + i) = source;
  }
}

template <class T, int kWidth>
__global__ void Average(Pooling job) {
  for (int64_t i = FirstItem(); i < job.items; i += ItemStep()) {
    const Pooling::Place at = job.PlaceOf(i, job.rows.output, job.columns.output);
    const Window row = job.rows.At(at.y);
    const Window column = job.columns.At(at.x);
    Pack<T, kWidth> total{};
    for (int64_t y = row.begin; y < row.end; ++y) {
      // By line, so that a large window loses little.
      Pack<T, kWidth> line{};
      for (int64_t x = column.begin; x < column.end; ++x) {
        const Pack<T, kWidth> item = job.in.Get<T, kWidth>(job.Large(at, y, x));
#pragma unroll
        for (int k = 0; k < kWidth; ++k) line.at[k] += item.at[k];
      }
#pragma unroll
      for (int k = 0; k < kWidth; ++k) total.at[k] += line.at[k];
    }
#pragma unroll
    for (T& value : total.at) value /= static_cast<T>(job.DivisorOf(row, column));
    job.out.Set(i, total);
  }
}

template <class T, int kWidth, bool kMax>
__global__ void GatherGradients(Pooling job) {
  const auto pixels = static_cast<uint32_t>(job.rows.input.value * job.columns.input.value);
  for (int64_t i = FirstItem(); i < job.items; i += ItemStep()) {
    const Pooling::Place at = job.PlaceOf(i, job.rows.input, job.columns.input);
    const auto pixel = static_cast<int32_t>(at.y * job.columns.input.value + at.x);
    const Range rows = job.rows.Covering(at.y);
    const Range columns = job.columns.Covering(at.x);
    Pack<T, kWidth> total{};
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      for (int64_t x = columns.begin; x < columns.end; ++x) {
        const int64_t item = job.Small(at, y, x);
        const auto raw = job.in.Fetch<T, kWidth>(item);
        if constexpr (kMax) {
          const auto source =
              *Aligned(reinterpret_cast<Pack<int32_t, kWidth>*>(job.indices) + item);
          const Pack<T, kWidth> grad = job.in.Decode(raw);
#pragma unroll
          for (int k = 0; k < kWidth; ++k) {
            if (source.at[k] == pixel) total.at[k] += grad.at[k];
            // A saved-tensor hook can hand back any values.
            if (static_cast<uint32_t>(source.at[k]) >= pixels)
              job.faults.Report(FaultCode::kIndex, source.at[k], 2, pixels);
          }
        } else {
          const auto divisor = static_cast<T>(job.DivisorOf(job.rows.At(y), job.columns.At(x)));
          const Pack<T, kWidth> grad = job.in.Decode(raw);
#pragma unroll
          for (int k = 0; k < kWidth; ++k) total.at[k] += grad.at[k] / divisor;
        }
      }
    }
    job.out.Set(i, total);
  }
}

// All tensors take the layout of the large, unpooled one. Integers pass through double, as on the
// CPU.
template <bool kMax, bool kBackward>
void Pool(const KernelCall& call) {
  Stream& stream = call.stream;
  const auto attrs = call.attrs.As<PoolAttrs>();
  const TensorArg& large = kBackward ? call.out[0] : call.in[0];
  const bool across =
      SameLayout(large.shape, large.strides, Layout::DimLast(large.shape, 1).strides);
  const auto stage = [&](auto how, const TensorArg& arg, DType dtype) {
    return how(stream, arg, dtype,
               across ? Layout::DimLast(arg.shape, 1) : Layout::RowMajor(arg.shape));
  };
  using Stager = Staged (*)(Stream&, const TensorArg&, DType, const Layout&);
  const Stager input = Staged::Input;
  const Stager output = Staged::Output;
  const Staged in = stage(input, call.in[0], call.in[0].dtype);
  const Staged out = stage(output, call.out[0], call.out[0].dtype);
  Staged indices;
  if constexpr (kMax)
    indices = stage(kBackward ? input : output, (kBackward ? call.in : call.out)[1], DType::kInt32);
  const bool aligned = MovesInQuads(indices.arg().data, DType::kFloat32);
  const int64_t lanes = across ? large.shape[1] : 1;
  const auto launch = [&]<class T, int kWidth>(Pack<T, kWidth>) {
    const Pooling job{out,
                      in,
                      indices.as<int32_t>(),
                      {attrs.axes[0], attrs.count_padding},
                      {attrs.axes[1], attrs.count_padding},
                      WideDivisor(lanes / kWidth),
                      call.out[0].numel() / kWidth,
                      attrs.divisor,
                      FaultsOf(stream)};
    const Grid grid = Grid::For(stream, job.items);
    if constexpr (kBackward) {
      Launch(stream, grid, GatherGradients<T, kWidth, kMax>, job);
    } else {
      Launch(stream, grid, kMax ? Largest<T, kWidth> : Average<T, kWidth>, job);
    }
  };
  VisitFloatItems(call.out[0].dtype, aligned ? lanes : 1, {in, out}, launch);
  out.Commit();
  if constexpr (!kBackward) indices.Commit();
}

// One window over the whole image would leave few threads with much to do each.
void AvgPool(const KernelCall& call) {
  const auto attrs = call.attrs.As<PoolAttrs>();
  const auto whole = [](const PoolAxis& axis) {
    return axis.output == 1 &&
           (axis.kernel == 0 || (axis.kernel == axis.input && axis.padding == 0));
  };
  if (IsFloating(call.in[0].dtype) && attrs.divisor == 0 && std::ranges::all_of(attrs.axes, whole))
    return MeanInto(call.stream, call.out[0], call.in[0], Bit(2) | Bit(3));
  Pool<false, false>(call);
}

const CudaKernel kMaxPool("max_pool2d", Pool<true, false>, PackedUse::kPropagates);
const CudaKernel kAvgPool("avg_pool2d", AvgPool, PackedUse::kPropagates);
// A global pool's gradient is never packed, but most likely flows back to a convolution.
const CudaKernel kMaxPoolBackward("max_pool2d_backward", Pool<true, true>, PackedUse::kProduces);
const CudaKernel kAvgPoolBackward("avg_pool2d_backward", Pool<false, true>, PackedUse::kProduces);

}  // namespace
}  // namespace oneflow::cuda
