#include <algorithm>
#include <cstring>

#include "oneflow/backends/cpu/staging.h"
#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::cpu {
namespace {

// Handles `count` evenly spaced pairs of elements.
using RunLoop = void (*)(std::byte* to, int64_t to_step, const std::byte* from, int64_t from_step,
                         int64_t count);

template <int64_t kSize>
void CopyRun(std::byte* to, int64_t to_step, const std::byte* from, int64_t from_step,
             int64_t count) {
  if (count > 1 && to_step == kSize && from_step == kSize) {
    std::memcpy(to, from, count * kSize);
    return;
  }
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, kSize);
}

RunLoop CopyRunFor(DType dtype) {
  return VisitDType(dtype, []<class T>(T) -> RunLoop { return CopyRun<sizeof(T)>; });
}

template <class T>
void AddRun(std::byte* to, int64_t to_step, const std::byte* from, int64_t from_step,
            int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    T& total = *reinterpret_cast<T*>(to + i * to_step);
    total = static_cast<T>(total + *reinterpret_cast<const T*>(from + i * from_step));
  }
}

// Null for the half types.
RunLoop AddRunFor(DType dtype) {
  return VisitDType(dtype, []<class T>(T) -> RunLoop {
    if constexpr (std::is_arithmetic_v<T>) return AddRun<T>;
    return nullptr;
  });
}

// Pairs each point of a selection's shape with its element of the indexed tensor. See IndexAttrs.
class SelectionWalk {
 public:
  SelectionWalk(const Attrs& attrs, const TensorArg& indexed, std::span<const TensorArg> indices)
      : attrs_(attrs.As<IndexAttrs>()), dims_(attrs.List(2)), indexed_(indexed), indices_(indices) {
    walked_ = {indexed.data, attrs.List(0), {}, indexed.dtype};
    for (const int64_t dim : attrs.List(1))
      walked_.strides.push_back(dim < 0 ? 0 : indexed.strides[dim]);
  }

  void CheckIndices() const {
    if (walked_.numel() == 0) return;
    for (size_t k = 0; k < indices_.size(); ++k) {
      LoopNest(indices_[k].shape, std::array{&indices_[k]})
          .VisitAll([&](std::span<const Tile> tiles, int64_t rows, int64_t columns) {
            for (int64_t row = 0; row < rows; ++row) {
              for (int64_t column = 0; column < columns; ++column)
                Offset(k, At(tiles[0], row, column));
            }
          });
    }
  }

  // `dense` has, or broadcasts to, the selection's shape. Writes go in row-major order on one
  // thread, so that of several to one element the last wins.
  template <bool kWrite>
  void Run(const TensorArg& dense, RunLoop loop) const {
    SmallVector<const TensorArg*, 6> operands{&dense, &walked_};
    for (const TensorArg& index : indices_) operands.push_back(&index);
    const auto visit = [&](std::span<const Tile> tiles, int64_t rows, int64_t columns) {
      const std::span<const Tile> index_tiles = tiles.subspan(2);
      const bool whole_rows =
          std::ranges::all_of(index_tiles, [](const Tile& t) { return t.column_stride == 0; });
      const int64_t run = whole_rows ? columns : 1;
      if (!kWrite && !whole_rows && index_tiles.size() == 1) {
        return VisitDType(dense.dtype,
                          [&]<class T>(T) { Gather<sizeof(T)>(tiles, rows, columns); });
      }
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = 0; column < columns; column += run) {
          std::byte* chosen = At(tiles[1], row, column);
          for (size_t k = 0; k < index_tiles.size(); ++k)
            chosen += Offset(k, At(index_tiles[k], row, column));
          if constexpr (kWrite) {
            loop(chosen, tiles[1].column_stride, At(tiles[0], row, column), tiles[0].column_stride,
                 run);
          } else {
            loop(At(tiles[0], row, column), tiles[0].column_stride, chosen, tiles[1].column_stride,
                 run);
          }
        }
      }
    };
    const LoopNest nest(walked_.shape, operands, LoopNest::Order::kLogical);
    kWrite ? nest.VisitAll(visit) : nest.VisitInParallel(visit);
  }

 private:
  static std::byte* At(const Tile& tile, int64_t row, int64_t column) {
    return tile.data + row * tile.row_stride + column * tile.column_stride;
  }

  // Reads through one index tensor. Locals stay in registers, which a write of bytes cannot change.
  template <int64_t kSize>
  [[gnu::noinline]] void Gather(std::span<const Tile> tiles, int64_t rows, int64_t columns) const {
    const Tile to = tiles[0];
    const Tile from = tiles[1];
    const Tile index = tiles[2];
    const auto size = static_cast<uint64_t>(indexed_.shape[dims_[0]]);
    const int64_t stride = indexed_.strides[dims_[0]] * kSize;
    for (int64_t row = 0; row < rows; ++row) {
      std::byte* out = At(to, row, 0);
      const std::byte* in = At(from, row, 0);
      const std::byte* element = At(index, row, 0);
      for (int64_t left = columns; left > 0; --left) {
        const int64_t position = *reinterpret_cast<const int64_t*>(element);
        if (static_cast<uint64_t>(position) < size) [[likely]] {
          std::memcpy(out, in + position * stride, kSize);
        } else {
          std::memcpy(out, in + Offset(0, element), kSize);
        }
        out += to.column_stride;
        in += from.column_stride;
        element += index.column_stride;
      }
    }
  }

  // The bytes by which an element of the k-th index tensor moves the address.
  int64_t Offset(size_t k, const std::byte* element) const {
    const int64_t index = *reinterpret_cast<const int64_t*>(element);
    const int64_t size = indexed_.shape[dims_[k]];
    if (index >= size || index < (attrs_.allow_negative ? -size : 0)) [[unlikely]] {
      Throw(attrs_.error,
            {"index ", index, " is out of bounds for dimension ", dims_[k], " with size ", size});
    }
    return (index < 0 ? index + size : index) * indexed_.strides[dims_[k]] * SizeOf(indexed_.dtype);
  }

  IndexAttrs attrs_;
  Dims dims_;
  const TensorArg& indexed_;
  std::span<const TensorArg> indices_;
  TensorArg walked_;
};

void Take(const KernelCall& call) {
  SelectionWalk(call.attrs, call.in[0], call.in.subspan(1))
      .Run<false>(call.out[0], CopyRunFor(call.in[0].dtype));
}

void Put(const KernelCall& call) {
  const TensorArg& out = call.out[0];
  const std::span<const TensorArg> indices = call.in.subspan(2);
  const bool accumulate = call.attrs.As<IndexAttrs>().accumulate;
  SelectionWalk(call.attrs, out, indices).CheckIndices();
  // Halves add up in float32.
  const DType dtype = accumulate && IsHalf(out.dtype) ? DType::kFloat32 : out.dtype;
  const auto layout_for = [&](const TensorArg& arg) {
    return arg.dtype == dtype ? Layout{arg.strides} : Layout::RowMajor(arg.shape);
  };
  const Staged totals = Staged::Output(call.stream, out, dtype, layout_for(out));
  const Staged values = Staged::Input(call.stream, call.in[1], dtype, layout_for(call.in[1]));
  if (totals.arg().data != call.in[0].data) Copy(totals.arg(), call.in[0]);
  SelectionWalk(call.attrs, totals.arg(), indices)
      .Run<true>(values.arg(), accumulate ? AddRunFor(dtype) : CopyRunFor(dtype));
  totals.Commit();
}

void Nonzero(const KernelCall& call) {
  const Staged mask = Staged::Input(call.stream, call.in[0], DType::kBool);
  const Dims& shape = mask.arg().shape;
  auto* out = call.out[0].as<int64_t>();
  const int64_t* const end = out + call.out[0].numel();
  Dims position(shape.size(), 0);
  for (int64_t i = 0, count = Product(shape); i < count && out < end; ++i) {
    if (mask.as<uint8_t>()[i] != 0) out = std::ranges::copy(position, out).out;
    for (int64_t dim = shape.ssize() - 1; dim >= 0; --dim) {
      if (++position[dim] < shape[dim]) break;
      position[dim] = 0;
    }
  }
}

const CpuKernel kTake("take", Take);
const CpuKernel kPut("put", Put);
const CpuKernel kNonzero("nonzero", Nonzero);

}  // namespace
}  // namespace oneflow::cpu
