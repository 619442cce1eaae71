#include <bit>

#include "oneflow/backends/cuda/arrays.cuh"
#include "oneflow/backends/cuda/building_blocks.h"
#include "oneflow/dispatch/op_attrs.h"

// A point whose index is out of range is reported: take gives 0 for it, and put skips it. Where put
// writes one element several times, any one of the values stays, and sums gather in any order. With
// Settings().deterministic the last value stays and sums gather in row-major order, as on the CPU.
namespace oneflow::cuda {
namespace {

// More index tensors than this are first folded into one of offsets.
constexpr int kMostIndices = 3;
constexpr int64_t kNowhere = -1;

enum Operand : uint8_t { kDense, kIndexed, kFirstIndex };
using SelectionWalk = Walk<kFirstIndex + kMostIndices>;
using Widest = Pack<uint32_t, 4>;

// What one index tensor selects in.
struct Selector {
  // In bytes, or kNowhere.
  __device__ int64_t Offset(const char* element, FaultCode code, const FaultSink& faults) const {
    const int64_t index = *reinterpret_cast<const int64_t*>(element);
    if (index >= least && index < size) return (index < 0 ? index + size : index) * stride;
    faults.Report(code, index, dim, size);
    return kNowhere;
  }

  int64_t least;
  int64_t size;
  int64_t stride;
  int64_t dim;
};

struct Selectors {
  // Null if an index is out of range.
  __device__ char* Chosen(const SelectionWalk::Addresses& at) const {
    char* chosen = at.of[kIndexed];
#pragma unroll
    for (int k = 0; k < kMostIndices; ++k) {
      if (k == count) break;
      const int64_t offset = of[k].Offset(at.of[kFirstIndex + k], code, faults);
      if (offset == kNowhere) return nullptr;
      chosen += offset;
    }
    return chosen;
  }

  Selector of[kMostIndices];
  int count;
  FaultCode code;
  FaultSink faults;
};

__global__ void FoldIndex(Walk<2> walk, Selector selector, FaultCode code, FaultSink faults) {
  for (int64_t i = FirstItem(); i < walk.count; i += ItemStep()) {
    const auto at = walk.At(i);
    int64_t& total = *reinterpret_cast<int64_t*>(at.of[0]);
    const int64_t offset = selector.Offset(at.of[1], code, faults);
    total = total == kNowhere || offset == kNowhere ? kNowhere : total + offset;
  }
}

template <class Word>
__global__ void MoveSelected(SelectionWalk walk, Selectors selectors, bool writes) {
  for (int64_t i = FirstItem(); i < walk.count; i += ItemStep()) {
    const auto at = walk.At(i);
    Word* const dense = Aligned(reinterpret_cast<Word*>(at.of[kDense]));
    Word* const chosen = Aligned(reinterpret_cast<Word*>(selectors.Chosen(at)));
    if (!writes) {
      *dense = chosen ? *chosen : Word{};
    } else if (chosen) {
      *chosen = *dense;
    }
  }
}

// Total is a type that has atomicAdd.
template <class Total, class T>
__global__ void AddSelected(SelectionWalk walk, Selectors selectors, DType dtype) {
  for (int64_t i = FirstItem(); i < walk.count; i += ItemStep()) {
    const auto at = walk.At(i);
    if (auto* const chosen = reinterpret_cast<Total*>(selectors.Chosen(at)))
      atomicAdd(chosen, static_cast<Total>(Load<T>(at.of[kDense], dtype)));
  }
}

// For each point, the offset that it writes to, or else `nowhere`, and the address of its value.
__global__ void ListWrites(SelectionWalk walk, Selectors selectors, const char* target,
                           uint64_t nowhere, uint64_t* offsets, int64_t* sources) {
  for (int64_t i = FirstItem(); i < walk.count; i += ItemStep()) {
    const auto at = walk.At(i);
    const char* const chosen = selectors.Chosen(at);
    offsets[i] = chosen ? static_cast<uint64_t>(chosen - target) : nowhere;
    sources[i] = reinterpret_cast<int64_t>(at.of[kDense]);
  }
}

struct SortedWrites {
  const uint64_t* offsets;
  const int64_t* sources;
  int64_t count;
  uint64_t nowhere;
  char* target;
  DType target_dtype;
  DType source_dtype;
  bool accumulate;
};

// The thread at the start of a run of writes to one element does them all.
template <class T>
__global__ void WriteInOrder(SortedWrites writes) {
  for (int64_t i = FirstItem(); i < writes.count; i += ItemStep()) {
    const uint64_t offset = writes.offsets[i];
    if (offset == writes.nowhere || (i > 0 && writes.offsets[i - 1] == offset)) continue;
    T result = Load<T>(writes.target + offset, writes.target_dtype);
    for (int64_t k = i; k < writes.count && writes.offsets[k] == offset; ++k) {
      const T value =
          Load<T>(reinterpret_cast<const void*>(writes.sources[k]), writes.source_dtype);
      result = writes.accumulate ? result + value : value;
    }
    Store(writes.target + offset, writes.target_dtype, result);
  }
}

// Pairs each point of a selection's shape with its element of the indexed tensor. See IndexAttrs.
class Selection {
 public:
  // `dense` has, or broadcasts to, the selection's shape.
  Selection(const KernelCall& call, const TensorArg& dense, const TensorArg& indexed,
            std::span<const TensorArg> indices)
      : stream_(call.stream), dense_(dense), indexed_(indexed), indices_(indices) {
    const auto attrs = call.attrs.As<IndexAttrs>();
    walked_ = {indexed.data, call.attrs.List(0), {}, indexed.dtype};
    for (const int64_t dim : call.attrs.List(1))
      walked_.strides.push_back(dim < 0 ? 0 : indexed.strides[dim]);
    selectors_.code =
        attrs.error.get() == kIndexError ? FaultCode::kIndex : FaultCode::kGatherIndex;
    selectors_.faults = FaultsOf(stream_);
    SmallVector<Selector, kMostIndices> all;
    for (const int64_t dim : call.attrs.List(2)) {
      const int64_t size = indexed.shape[dim];
      all.push_back({attrs.allow_negative ? -size : 0, size,
                     indexed.strides[dim] * SizeOf(indexed.dtype), dim});
      index_alignment_ |= all.back().stride;
    }
    if (all.size() > kMostIndices) all = {Fold({all.data(), all.size()})};
    std::ranges::copy(all, selectors_.of);
    selectors_.count = static_cast<int>(all.size());
  }

  void Move(bool writes) const {
    Axes axes = AxesIn(writes ? Axes::Order::kLogical : Axes::Order::kFirstOperand);
    const auto launch = [&]<class Word>(Word) {
      ForEachWalk<kFirstIndex + kMostIndices>(axes, [&](const SelectionWalk& walk) {
        Launch(stream_, Grid::For(stream_, walk.count), MoveSelected<Word>, walk, selectors_,
               writes);
      });
    };
    if (Widen(axes)) return launch(Widest{});
    const int64_t size = SizeOf(dense_.dtype);
    if (size <= 2) return size == 1 ? launch(uint8_t{}) : launch(uint16_t{});
    size == 4 ? launch(uint32_t{}) : launch(uint64_t{});
  }

  void AddAtomically() const {
    const DType dtype = indexed_.dtype;
    const auto kernel = dtype == DType::kFloat32   ? AddSelected<float, float>
                        : dtype == DType::kFloat64 ? AddSelected<double, double>
                        : dtype == DType::kInt32   ? AddSelected<unsigned, int64_t>
                                                   : AddSelected<unsigned long long, int64_t>;
    ForEachWalk<kFirstIndex + kMostIndices>(
        AxesIn(Axes::Order::kLogical), [&](const SelectionWalk& walk) {
          Launch(stream_, Grid::For(stream_, walk.count), kernel, walk, selectors_, dense_.dtype);
        });
  }

  void WriteSorted(bool accumulate) const {
    const auto nowhere = static_cast<uint64_t>(CheckedExtent(indexed_.shape, indexed_.strides) *
                                               SizeOf(indexed_.dtype));
    char* const target = indexed_.as<char>();
    ForEachWalk<kFirstIndex + kMostIndices>(
        AxesIn(Axes::Order::kLogical), [&](const SelectionWalk& walk) {
          const Grid grid = Grid::For(stream_, walk.count);
          SortedPairs pairs(stream_, walk.count);
          Launch(stream_, grid, ListWrites, walk, selectors_, target, nowhere, pairs.keys(),
                 pairs.values());
          pairs.Sort(static_cast<int>(std::bit_width(nowhere | 1)));
          VisitComputeType(indexed_.dtype, [&]<class T>(T) {
            Launch(stream_, grid, WriteInOrder<T>,
                   {pairs.keys(), pairs.values(), walk.count, nowhere, target, indexed_.dtype,
                    dense_.dtype, accumulate});
          });
        });
  }

 private:
  Axes AxesIn(Axes::Order order) const {
    SmallVector<const TensorArg*, kFirstIndex + kMostIndices> operands{&dense_, &walked_};
    for (const TensorArg& index : indices_) operands.push_back(&index);
    return {walked_.shape, {operands.data(), operands.size()}, order};
  }

  // The selector that is returned refuses kNowhere too, but by then the true fault is on record.
  Selector Fold(std::span<const Selector> selectors) {
    Dims shape;
    for (const TensorArg& index : indices_) shape = BroadcastShapes(shape, index.shape);
    offsets_ = Staged::Scratch(stream_, shape, DType::kInt64);
    Fill(stream_, offsets_.arg(), 0);
    for (size_t k = 0; k < selectors.size() && walked_.numel() > 0; ++k) {
      ForEachWalk<2>(Axes(shape, std::array{&offsets_.arg(), &indices_[k]}),
                     [&](const Walk<2>& walk) {
                       Launch(stream_, Grid::For(stream_, walk.count), FoldIndex, walk,
                              selectors[k], selectors_.code, selectors_.faults);
                     });
    }
    indices_ = {&offsets_.arg(), 1};
    return {0, INT64_MAX, 1, 0};
  }

  // If whole aligned rows are selected, makes the axes count them in the widest words.
  bool Widen(Axes& axes) const {
    constexpr auto kBytes = static_cast<int64_t>(sizeof(Widest));
    if (axes.axes.empty()) return false;
    const int64_t size = SizeOf(dense_.dtype);
    Axes::Axis& row = axes.axes[0];
    int64_t alignment = index_alignment_ | row.size * size;
    for (size_t k = 0; k < axes.bases.size(); ++k) {
      if (row.strides[k] != (k < kFirstIndex ? size : 0)) return false;
      if (k >= kFirstIndex) continue;
      alignment |= reinterpret_cast<int64_t>(axes.bases[k]);
      for (size_t outer = 1; outer < axes.axes.size(); ++outer)
        alignment |= axes.axes[outer].strides[k];
    }
    if (alignment % kBytes != 0) return false;
    row.size /= kBytes / size;
    axes.count /= kBytes / size;
    row.strides[kDense] = row.strides[kIndexed] = kBytes;
    return true;
  }

  Stream& stream_;
  const TensorArg& dense_;
  const TensorArg& indexed_;
  std::span<const TensorArg> indices_;
  TensorArg walked_;
  Selectors selectors_{};
  int64_t index_alignment_ = 0;
  Staged offsets_;
};

void Take(const KernelCall& call) {
  Selection(call, call.out[0], call.in[0], call.in.subspan(1)).Move(/*writes=*/false);
}

void Put(const KernelCall& call) {
  const TensorArg& out = call.out[0];
  const bool accumulate = call.attrs.As<IndexAttrs>().accumulate;
  // Halves add up in float32, and narrow integers, which have no atomics, in int32.
  const bool widens = accumulate && SizeOf(out.dtype) < 4;
  const Staged totals =
      widens ? Staged::Output(call.stream, out, IsHalf(out.dtype) ? DType::kFloat32 : DType::kInt32)
             : Staged::Output(call.stream, out, out.dtype, {out.strides});
  if (totals.arg().data != call.in[0].data) Copy(call.stream, totals.arg(), call.in[0]);
  const Staged values =
      call.in[1].dtype == out.dtype
          ? Staged::Input(call.stream, call.in[1], out.dtype, {call.in[1].strides})
          : Staged::Input(call.stream, call.in[1], out.dtype);
  const Selection selection(call, values.arg(), totals.arg(), call.in.subspan(2));
  // Sums of integers are the same in any order.
  if (Settings().deterministic && (!accumulate || IsFloating(out.dtype))) {
    selection.WriteSorted(accumulate);
  } else if (accumulate) {
    selection.AddAtomically();
  } else {
    selection.Move(/*writes=*/true);
  }
  totals.Commit();
}

const CudaKernel kTake("take", Take);
const CudaKernel kPut("put", Put);

}  // namespace
}  // namespace oneflow::cuda
