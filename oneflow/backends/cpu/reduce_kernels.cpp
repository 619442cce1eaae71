#include <algorithm>
#include <limits>

#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/backends/cpu/staging.h"
#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::cpu {
namespace {

// Results gather in double or int64, so that their accuracy does not depend on the order in which
// the strides present the elements.
class Reduction {
 public:
  Reduction(const KernelCall& call, Combine how, bool mean)
      : call_(call),
        in_(call.in[0]),
        out_(call.out[0]),
        how_(how),
        mean_(mean),
        compute_(ComputeType(out_.dtype)),
        wide_(IsFloating(compute_) ? DType::kFloat64 : DType::kInt64) {}

  void Run() const {
    if (out_.numel() == 1 && in_.numel() <= kTileElements && in_.dtype == compute_ &&
        IsContiguous(in_.shape, in_.strides)) {
      RunSmall();
      return;
    }
    Dims shape = in_.shape;
    for (int64_t dim = 0; dim < in_.rank(); ++dim) {
      if (Contains(call_.attrs.As<ReduceAttrs>().dims, dim)) shape[dim] = 1;
    }
    const Staged totals = NewTotals(shape);
    const int64_t parts = std::clamp<int64_t>(in_.numel() / kGrainElements, 1, AvailableThreads());
    if (parts == 1 || out_.numel() * parts * 32 <= in_.numel()) {
      SplitInput(totals.arg(), parts);
    } else {
      SplitResults(totals.arg());
    }
    if (mean_) {
      for (double& total : std::span(totals.as<double>(), out_.numel())) total /= GroupSize();
    }
    Copy(out_, {totals.arg().data, out_.shape, ContiguousStrides(out_.shape), wide_});
  }

 private:
  double GroupSize() const {
    return static_cast<double>(in_.numel()) / static_cast<double>(out_.numel());
  }
  static ReduceLoop LoopFor(Combine how, DType dtype) {
    return ActiveReduceLoops().loops[static_cast<int>(how)][ComputeIndex(dtype)];
  }

  Scalar Identity() const {
    if (how_ != Combine::kMax && how_ != Combine::kMin) return how_ == Combine::kProd ? 1 : 0;
    const bool largest = how_ == Combine::kMin;
    if (wide_ == DType::kInt64) return largest ? INT64_MAX : INT64_MIN;
    return std::numeric_limits<double>::infinity() * (largest ? 1 : -1);
  }

  void RunSmall() const {
    alignas(int64_t) std::byte total[sizeof(int64_t)];
    Identity().Store(total, wide_);
    LoopFor(how_, compute_)({total, 0, 0}, {in_.data, 0, SizeOf(compute_)}, 1, in_.numel());
    const Scalar value = Scalar::Load(total, wide_);
    (mean_ ? Scalar(value.To<double>() / GroupSize()) : value).Store(out_.data, out_.dtype);
  }

  Staged NewTotals(const Dims& shape) const {
    Staged totals = Staged::Scratch(call_.stream, shape, wide_);
    Fill(totals.arg(), Identity());
    return totals;
  }

  // Combines the `part`-th of `parts` equal shares of `in` into `totals`.
  void Accumulate(Combine how, const TensorArg& totals, const TensorArg& in, int64_t part = 0,
                  int64_t parts = 1) const {
    const DType compute = in.dtype == wide_ ? wide_ : compute_;
    const ReduceLoop loop = LoopFor(how, compute);
    const CastLoop cast = ActiveCastLoops().Between(in.dtype, compute);
    const bool in_place = in.dtype == compute && IsDense(in.shape, in.strides);
    const LoopNest nest(in.shape, std::array{&in, &totals}, LoopNest::Order::kFastest,
                        in_place ? kGrainElements : kTileElements);
    nest.Visit(
        nest.num_tiles() * part / parts, nest.num_tiles() * (part + 1) / parts,
        [&](std::span<const Tile> tiles, int64_t rows, int64_t columns) {
          TileBuffer buffer;
          Tile values = tiles[0];
          if (in.dtype != compute || (values.column_stride != SizeOf(compute) && columns > 1)) {
            values = buffer.AsTile(compute, columns);
            cast(values, tiles[0], rows, columns);
          }
          loop(tiles[1], values, rows, columns);
        });
  }

  // For few results: each thread gathers its own, and they are merged.
  void SplitInput(const TensorArg& totals, int64_t parts) const {
    std::vector<Staged> others;
    for (int64_t part = 1; part < parts; ++part) others.push_back(NewTotals(totals.shape));
    ParallelFor(parts, 1, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        Accumulate(how_, part == 0 ? totals : others[part - 1].arg(), in_, part, parts);
      }
    });
    const Combine merge = how_ == Combine::kSquares ? Combine::kSum : how_;
    for (const Staged& other : others) Accumulate(merge, totals, other.arg());
  }

  // For many results: each thread takes a range of the longest dimension that is kept.
  void SplitResults(const TensorArg& totals) const {
    const int64_t dim = std::ranges::max_element(totals.shape) - totals.shape.begin();
    const int64_t unit = dim == 1 && in_.block > 0 ? in_.block : 1;
    ParallelFor(totals.shape[dim] / unit, 1, [&](int64_t begin, int64_t end) {
      Accumulate(how_, Narrow(totals, dim, begin * unit, (end - begin) * unit),
                 Narrow(in_, dim, begin * unit, (end - begin) * unit));
    });
  }

  const KernelCall& call_;
  const TensorArg& in_;
  const TensorArg& out_;
  Combine how_;
  bool mean_;
  DType compute_;
  DType wide_;
};

template <Combine kHow, bool kMean = false>
void Reduce(const KernelCall& call) {
  Reduction(call, kHow, kMean).Run();
}

template <bool kLargest>
void ArgExtreme(const KernelCall& call) {
  const TensorArg& in = call.in[0];
  const DimMask dims = call.attrs.As<ReduceAttrs>().dims;
  const Layout layout = std::has_single_bit(dims)
                            ? Layout::DimLast(in.shape, std::countr_zero(dims))
                            : Layout::RowMajor(in.shape);
  const int64_t rows = call.out[0].numel();
  const int64_t length = in.numel() / rows;
  VisitComputeType(in.dtype, [&]<class T>(T) {
    const ReduceLoops& loops = ActiveReduceLoops();
    const FindLoop find = (kLargest ? loops.largest : loops.smallest)[ComputeIndex(kDTypeOf<T>)];
    const Staged values = Staged::Input(call.stream, in, kDTypeOf<T>, layout);
    ParallelFor(rows, GrainFor(length), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row)
        call.out[0].as<int64_t>()[row] = find(values.arg().data + row * length * sizeof(T), length);
    });
  });
}

const CpuKernel kSum("sum", Reduce<Combine::kSum>, PackedUse::kReads);
const CpuKernel kMean("mean", Reduce<Combine::kSum, true>, PackedUse::kReads);
const CpuKernel kSquareSum("square_sum", Reduce<Combine::kSquares>, PackedUse::kReads);
const CpuKernel kProd("prod", Reduce<Combine::kProd>, PackedUse::kReads);
const CpuKernel kAmax("amax", Reduce<Combine::kMax>, PackedUse::kReads);
const CpuKernel kAmin("amin", Reduce<Combine::kMin>, PackedUse::kReads);
const CpuKernel kArgmax("argmax", ArgExtreme<true>, PackedUse::kReads);
const CpuKernel kArgmin("argmin", ArgExtreme<false>, PackedUse::kReads);

}  // namespace
}  // namespace oneflow::cpu
