#include <limits>

#include "oneflow/backends/cuda/arrays.cuh"
#include "oneflow/backends/cuda/building_blocks.h"
#include "oneflow/backends/cuda/teams.cuh"
#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::cuda {
namespace {

// How many loads a thread has in flight.
constexpr int kBatch = 4;
constexpr int kMostParts = 1024;
constexpr size_t kMostAxes = 6;

// An op makes a Part of each value, joins a batch of those, and adds that to a Total.
template <class T, bool kProduct>
struct Arithmetic {
  using Total = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
  // A few factors can overflow float32 where the whole product does not.
  using Part = std::conditional_t<kProduct, Total, T>;

  __device__ static Part Identity() { return kProduct ? 1 : 0; }
  __device__ static Part Of(T value, int64_t) { return value; }
  template <class U>
  __device__ static U Join(U a, U b) {
    // Unsigned, so that overflow wraps.
    using Wrapping = std::conditional_t<std::is_integral_v<U>, uint64_t, U>;
    const auto x = static_cast<Wrapping>(a);
    const auto y = static_cast<Wrapping>(b);
    return static_cast<U>(kProduct ? x * y : x + y);
  }
  __device__ static Total Result(Total total, double divisor) {
    if constexpr (std::is_integral_v<T>) {
      return total;
    } else {
      return divisor == 1 ? total : total / divisor;
    }
  }
};

template <class T, bool>
struct SquareSum : Arithmetic<T, false> {
  __device__ static T Of(T value, int64_t) {
    return static_cast<T>(Arithmetic<T, true>::Join(value, value));
  }
};

template <class T, bool kLargest>
struct Extreme {
  using Part = T;
  using Total = T;
  using Limits = std::numeric_limits<T>;

  __device__ static Part Identity() {
    if constexpr (Limits::has_infinity) {
      return kLargest ? -Limits::infinity() : Limits::infinity();
    } else {
      return kLargest ? Limits::min() : Limits::max();
    }
  }
  __device__ static bool Beats(T a, T b) {
    // NOLINTNEXTLINE(misc-redundant-expression): a NaN beats any number.
    return (kLargest ? a > b : a < b) || (a != a && b == b);
  }
  __device__ static Part Of(T value, int64_t) { return value; }
  __device__ static T Join(T a, T b) { return Beats(a, b) ? a : b; }
  __device__ static T Result(T total, double) { return total; }
};

// Of equal values the first wins.
template <class T, bool kLargest>
struct PlaceOfExtreme {
  using Order = Extreme<T, kLargest>;
  struct Part {
    T value;
    int64_t position;
  };
  using Total = Part;

  __device__ static Part Identity() { return {Order::Identity(), INT64_MAX}; }
  __device__ static Part Of(T value, int64_t position) { return {value, position}; }
  __device__ static Part Join(Part a, Part b) {
    const bool keeps = Order::Beats(a.value, b.value) ||
                       (!Order::Beats(b.value, a.value) && a.position < b.position);
    return {keeps ? a.value : b.value, keeps ? a.position : b.position};
  }
  __device__ static int64_t Result(Part total, double) { return total.position; }
};

// Turns a position along some axes into an offset in one tensor, both counted in items.
struct Offsets {
  Offsets() = default;
  // `width` elements of `size` bytes make an item. If `packs`, those lie along the first axis.
  Offsets(const Axes& axes, size_t operand, int64_t size, int width = 1, bool packs = false)
      : sizes{}, strides{}, last(std::max(static_cast<int>(axes.axes.size()) - 1, 0)) {
    for (size_t i = 0; i < axes.axes.size(); ++i) {
      const bool packed = packs && i == 0;
      sizes[i] = WideDivisor(axes.axes[i].size / (packed ? width : 1));
      strides[i] = axes.axes[i].strides[operand] / size / (packed ? 1 : width);
    }
  }

  __device__ int64_t At(int64_t position) const {
    int64_t offset = 0;
#pragma unroll 1
    for (int axis = 0; axis < last; ++axis) offset += sizes[axis].Split(position) * strides[axis];
    return offset + position * strides[last];
  }

  WideDivisor sizes[kMostAxes];
  int64_t strides[kMostAxes];
  int last;
};

struct Results {
  template <class Op>
  __device__ void Set(int64_t index, const typename Op::Total& total) const {
    out.SetElement(offsets.At(index), Op::Result(total, divisor));
  }

  Array out;
  Offsets offsets;
  int64_t count;
  double divisor;
};

struct Reduction {
  Array in;
  Offsets of_row;
  Offsets in_row;
  int64_t rows;
  int64_t length;
  bool across;  // Whether the elements of an item belong to different results.
  Results results;
  void* partials;  // [result][part], if there are several parts.
};

template <class Op, class T, int kWidth>
__global__ void __launch_bounds__(kBlockThreads, 3)
    ReduceRows(const __grid_constant__ Reduction job, Teams teams) {
  using Total = typename Op::Total;
  const int64_t step = teams.PositionStep();
  for (int64_t first = teams.FirstRow(); first < job.rows; first += teams.RowStep()) {
    const int64_t row = first + teams.team();
    const int64_t length = row < job.rows ? job.length : 0;
    const int64_t start = job.of_row.At(row);
    Total totals[kWidth];
#pragma unroll
    for (Total& total : totals) total = Op::Identity();
    for (int64_t i = teams.FirstPosition(); i < length; i += kBatch * step) {
      Array::Raw<T, kWidth> raw[kBatch] = {};
#pragma unroll
      for (int k = 0; k < kBatch; ++k) {
        if (i + k * step < length)
          raw[k] = job.in.Fetch<T, kWidth>(start + job.in_row.At(i + k * step));
      }
      typename Op::Part parts[kWidth] = {};
#pragma unroll
      for (int k = 0; k < kBatch; ++k) {
        const int64_t at = i + k * step;
        const Pack<T, kWidth> item = job.in.Decode(raw[k]);
#pragma unroll
        for (int lane = 0; lane < kWidth; ++lane) {
          const auto part = Op::Of(item.at[lane], job.across ? at : at * kWidth + lane);
          if (k == 0) {
            parts[lane] = part;
          } else if (at < length) {
            parts[lane] = Op::Join(parts[lane], part);
          }
        }
      }
#pragma unroll
      for (int lane = 0; lane < kWidth; ++lane)
        totals[lane] = Op::Join(totals[lane], static_cast<Total>(parts[lane]));
    }
#pragma unroll
    for (int lane = 1; lane < kWidth; ++lane) {
      if (!job.across) totals[0] = Op::Join(totals[0], totals[lane]);
    }
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) {
      if (lane > 0 && !job.across) break;
      const Total total = teams.Join(totals[lane], [](Total a, Total b) { return Op::Join(a, b); });
      if (row >= job.rows || teams.member() != 0) continue;
      const int64_t index = job.across ? row * kWidth + lane : row;
      if (job.partials) {
        static_cast<Total*>(job.partials)[index * gridDim.y + blockIdx.y] = total;
      } else {
        job.results.Set<Op>(index, total);
      }
    }
  }
}

template <class Op>
__global__ void JoinParts(const __grid_constant__ Results results, const void* partials, int parts,
                          Teams teams) {
  using Total = typename Op::Total;
  for (int64_t first = teams.FirstRow(); first < results.count; first += teams.RowStep()) {
    const int64_t row = first + teams.team();
    Total total = Op::Identity();
    for (int i = teams.member(); i < parts && row < results.count; i += teams.members())
      total = Op::Join(total, static_cast<const Total*>(partials)[row * parts + i]);
    total = teams.Join(total, [](Total a, Total b) { return Op::Join(a, b); });
    if (row < results.count && teams.member() == 0) results.Set<Op>(row, total);
  }
}

// The axes of a call that are kept, and those that are reduced.
class Reducer {
 public:
  Reducer(Stream& stream, const TensorArg& out, const TensorArg& in, DimMask dims,
          Axes::Order order = Axes::Order::kFirstOperand)
      : stream_(stream), in_(in), out_(out), kept_({}, {}), reduced_({}, {}) {
    Dims kept_shape = in.shape;
    Dims reduced_shape = in.shape;
    for (int64_t d = 0; d < in.rank(); ++d) (Contains(dims, d) ? kept_shape : reduced_shape)[d] = 1;
    const auto sort_axes = [&] {
      TensorArg results = out_;
      results.shape = kept_shape;
      results.strides = *ReshapedStrides(out_.shape, out_.strides, kept_shape);
      // Nothing is read from an empty input, whose strides could keep axes apart.
      if (in.numel() == 0) in_.strides = Dims(in.rank(), 0);
      kept_ = Axes(kept_shape, std::array<const TensorArg*, 2>{&in_, &results});
      reduced_ = Axes(reduced_shape, std::array<const TensorArg*, 1>{&in_}, order);
    };
    sort_axes();
    if (kept_.axes.size() <= kMostAxes && reduced_.axes.size() <= kMostAxes) return;
    // With the reduced dimensions innermost, one axis of each kind is left.
    Dims nesting;
    for (const bool reduced : {true, false}) {
      for (int64_t d = in.rank() - 1; d >= 0; --d) {
        if (Contains(dims, d) == reduced) nesting.push_back(d);
      }
    }
    staged_in_ = Staged::Input(stream, in, in.dtype, {StridesInOrder(in.shape, nesting)});
    staged_out_ = DenseOutput(stream, out);
    in_ = staged_in_.arg();
    out_ = staged_out_.arg();
    sort_axes();
  }

  // `dtype` decides what the values are computed in.
  template <template <class, bool> class Op, bool kVariant>
  void Run(DType dtype, bool mean = false) const {
    if (ComputeType(dtype) == DType::kFloat32 && (HasQuads(reduced_) || HasQuads(kept_))) {
      RunAs<Op<float, kVariant>, float, kQuad>(mean);
    } else {
      VisitComputeType(dtype, [&]<class T>(T) { RunAs<Op<T, kVariant>, T, 1>(mean); });
    }
    staged_out_.Commit();
  }

 private:
  // Whether the first of these axes is a run of quads, wherever the other axes lead.
  bool HasQuads(const Axes& along) const {
    const int64_t size = SizeOf(in_.dtype);
    if (along.axes.empty() || along.axes[0].strides[0] != size || along.axes[0].size % kQuad != 0)
      return false;
    for (const Axes* axes : {&kept_, &reduced_}) {
      for (const Axes::Axis& axis : axes->axes) {
        if (&axis != along.axes.data() && axis.strides[0] % (kQuad * size) != 0) return false;
      }
    }
    return MovesInQuads(in_.data, in_.dtype);
  }

  template <class Op, class T, int kWidth>
  void RunAs(bool mean) const {
    using Total = typename Op::Total;
    const auto stride = [](const Axes& axes) {
      return axes.axes.empty() || axes.axes[0].strides[0] == 0 ? INT64_MAX
                                                               : axes.axes[0].strides[0];
    };
    const bool across = kWidth > 1 ? !HasQuads(reduced_) : stride(kept_) < stride(reduced_);
    const int64_t size = SizeOf(in_.dtype);
    Reduction job{.in = in_,
                  .of_row = {kept_, 0, size, kWidth, across},
                  .in_row = {reduced_, 0, size, kWidth, !across},
                  .rows = kept_.count / (across ? kWidth : 1),
                  .length = reduced_.count / (across ? 1 : kWidth),
                  .across = across,
                  .results = {out_,
                              {kept_, 1, SizeOf(out_.dtype)},
                              kept_.count,
                              mean ? static_cast<double>(reduced_.count) : 1},
                  .partials = nullptr};
    const Teams teams(job.rows, job.length, !across);
    const int parts = teams.Parts(stream_, job.rows, job.length, kMostParts);
    Staged partials;
    if (parts > 1) {
      partials =
          Staged::Scratch(stream_, {kept_.count, parts, int64_t{sizeof(Total)}}, DType::kUInt8);
      job.partials = partials.as<void>();
    }
    Launch(stream_, teams.GridFor<Total>(stream_, job.rows, parts), ReduceRows<Op, T, kWidth>, job,
           teams);
    if (parts == 1) return;
    const Teams joiners(kept_.count, parts, true);
    Launch(stream_, joiners.GridFor<Total>(stream_, kept_.count), JoinParts<Op>, job.results,
           job.partials, parts, joiners);
  }

  Stream& stream_;
  TensorArg in_;
  TensorArg out_;
  Staged staged_in_;
  Staged staged_out_;
  Axes kept_;  // Of the input and the output.
  Axes reduced_;
};

template <template <class, bool> class Op, bool kVariant, bool kMean = false>
void Reduce(const KernelCall& call) {
  Reducer(call.stream, call.out[0], call.in[0], call.attrs.As<ReduceAttrs>().dims)
      .Run<Op, kVariant>(call.out[0].dtype, kMean);
}

template <bool kLargest>
void ArgExtreme(const KernelCall& call) {
  Reducer(call.stream, call.out[0], call.in[0], call.attrs.As<ReduceAttrs>().dims,
          Axes::Order::kLogical)
      .Run<PlaceOfExtreme, kLargest>(call.in[0].dtype);
}

const CudaKernel kSum("sum", Reduce<Arithmetic, false>);
const CudaKernel kMean("mean", Reduce<Arithmetic, false, true>);
const CudaKernel kSquareSum("square_sum", Reduce<SquareSum, false>);
const CudaKernel kProd("prod", Reduce<Arithmetic, true>);
const CudaKernel kAmax("amax", Reduce<Extreme, true>);
const CudaKernel kAmin("amin", Reduce<Extreme, false>);
const CudaKernel kArgmax("argmax", ArgExtreme<true>);
const CudaKernel kArgmin("argmin", ArgExtreme<false>);

}  // namespace

void SumInto(Stream& stream, const TensorArg& out, const TensorArg& in, DimMask dims) {
  Reducer(stream, out, in, dims).Run<Arithmetic, false>(out.dtype);
}

void MeanInto(Stream& stream, const TensorArg& out, const TensorArg& in, DimMask dims) {
  Reducer(stream, out, in, dims).Run<Arithmetic, false>(out.dtype, /*mean=*/true);
}

}  // namespace oneflow::cuda
