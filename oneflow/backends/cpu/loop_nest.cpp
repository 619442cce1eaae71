#include "oneflow/backends/cpu/loop_nest.h"

#include <algorithm>

#include "oneflow/backends/cpu/parallel.h"

namespace oneflow::cpu {
namespace {

constexpr int64_t kSquareTileSide = 32;

}  // namespace

LoopNest::LoopNest(const Dims& shape, std::span<const TensorArg* const> operands, Order order,
                   int64_t tile_elements) {
  if (Product(shape) == 0) return;
  for (const TensorArg* operand : operands) bases_.push_back(operand->data);
  AddAxes(shape, operands);
  if (order == Order::kFastest) {
    // As unsigned, a stride of 0 sorts last. The lists are short, and ties must keep their order.
    const auto key = [&](size_t i) { return static_cast<uint64_t>(axes_[i].strides[0] - 1); };
    for (size_t i = 1; i < axes_.size(); ++i) {
      for (size_t j = i; j > 0 && key(j) < key(j - 1); --j) std::swap(axes_[j], axes_[j - 1]);
    }
  }
  MergeAxes();
  const bool square = order == Order::kFastest && FindCrossAxis(operands);
  while (axes_.size() < 2) axes_.push_back({1, Dims(operands.size(), 0)});

  const int64_t widest = square ? std::max(kSquareTileSide, kTileElements / axes_[1].size)
                                : std::max(kTileElements, tile_elements / 4);
  tile_columns_ = std::min(axes_[0].size, widest);
  tile_rows_ = std::min(axes_[1].size, (square ? kTileElements : tile_elements) / tile_columns_);
  num_tiles_ = CeilDiv(axes_[0].size, tile_columns_) * CeilDiv(axes_[1].size, tile_rows_);
  for (size_t i = 2; i < axes_.size(); ++i) num_tiles_ *= axes_[i].size;
}

// If any operand is packed, the channels become two axes for all: the block and the lane in it.
void LoopNest::AddAxes(const Dims& shape, std::span<const TensorArg* const> operands) {
  int64_t block = 0;
  for (const TensorArg* operand : operands) block = std::max<int64_t>(block, operand->block);
  const int64_t rank = shape.ssize();
  const int64_t channels = block > 0 ? rank - 3 : -1;
  const auto add = [&](int64_t size, int64_t dim, const auto& adjust) {
    if (size == 1) return;
    Axis& axis = axes_.emplace_back();
    axis.size = size;
    for (const TensorArg* operand : operands) {
      const int64_t own = dim - (rank - operand->rank());
      const int64_t stride = own >= 0 && operand->shape[own] != 1 ? operand->strides[own] : 0;
      axis.strides.push_back(adjust(stride, operand->block > 0) * SizeOf(operand->dtype));
    }
  };
  for (int64_t dim = rank - 1; dim >= 0; --dim) {
    if (dim == channels) {
      add(block, dim, [](int64_t stride, bool packed) { return packed ? 1 : stride; });
      add(shape[dim] / block, dim, [&](int64_t stride, bool) { return stride * block; });
    } else {
      add(shape[dim], dim, [&](int64_t stride, bool packed) {
        return packed && dim > channels ? stride * block : stride;
      });
    }
  }
}

void LoopNest::MergeAxes() {
  for (size_t outer = 1; outer < axes_.size();) {
    Axis& inner = axes_[outer - 1];
    const bool continues =
        std::ranges::equal(inner.strides, axes_[outer].strides,
                           [&](int64_t a, int64_t b) { return a * inner.size == b; });
    if (continues) {
      inner.size *= axes_[outer].size;
      axes_.erase_at(outer);
    } else {
      ++outer;
    }
  }
}

bool LoopNest::FindCrossAxis(std::span<const TensorArg* const> operands) {
  for (size_t k = 1; k < operands.size(); ++k) {
    const int64_t element = SizeOf(operands[k]->dtype);
    for (size_t i = 1; i < axes_.size(); ++i) {
      if (axes_[0].strides[k] <= element || axes_[i].strides[k] != element) continue;
      std::rotate(&axes_[1], &axes_[i], &axes_[i] + 1);
      return true;
    }
  }
  return false;
}

void LoopNest::VisitAt(std::span<std::byte* const> bases, int64_t first_tile, int64_t end_tile,
                       Visitor visit) const {
  if (first_tile >= end_tile) return;
  const auto step = [&](size_t axis) {
    return axis > 1 ? 1 : axis == 0 ? tile_columns_ : tile_rows_;
  };
  SmallVector<Tile, 24> tiles;
  for (size_t k = 0; k < bases.size(); ++k) {
    tiles.push_back({bases[k], axes_[1].strides[k], axes_[0].strides[k]});
  }
  Dims position(axes_.size(), 0);
  const auto move = [&](size_t axis, int64_t distance) {
    position[axis] += distance;
    for (size_t k = 0; k < tiles.size(); ++k) tiles[k].data += distance * axes_[axis].strides[k];
  };
  for (int64_t axis = 0, rest = first_tile; rest > 0; ++axis) {
    const int64_t count = CeilDiv(axes_[axis].size, step(axis));
    move(axis, rest % count * step(axis));
    rest /= count;
  }
  for (int64_t tile = first_tile;;) {
    visit(tiles, std::min(tile_rows_, axes_[1].size - position[1]),
          std::min(tile_columns_, axes_[0].size - position[0]));
    if (++tile == end_tile) return;
    size_t axis = 0;
    for (; position[axis] + step(axis) >= axes_[axis].size; ++axis) move(axis, -position[axis]);
    move(axis, step(axis));
  }
}

void LoopNest::VisitInParallel(std::span<std::byte* const> bases, Visitor visit) const {
  ParallelFor(num_tiles_, GrainFor(tile_rows_ * tile_columns_),
              [&](int64_t begin, int64_t end) { VisitAt(bases, begin, end, visit); });
}

TensorArg Narrow(TensorArg arg, int64_t dim, int64_t start, int64_t length) {
  const int64_t spread = arg.block > 0 && dim > 1 ? arg.block : 1;
  arg.data += start * arg.strides[dim] * spread * SizeOf(arg.dtype);
  arg.shape[dim] = length;
  return arg;
}

void Copy(const TensorArg& to, const TensorArg& from) {
  const CastLoop cast = ActiveCastLoops().Between(from.dtype, to.dtype);
  LoopNest(to.shape, std::array{&to, &from}, LoopNest::Order::kFastest, kGrainElements)
      .VisitInParallel([&](std::span<const Tile> tiles, int64_t rows, int64_t columns) {
        cast(tiles[0], tiles[1], rows, columns);
      });
}

void Fill(const TensorArg& to, const Scalar& value) {
  alignas(int64_t) std::byte element[sizeof(int64_t)];
  value.Store(element, to.dtype);
  Copy(to, {.data = element, .dtype = to.dtype});
}

}  // namespace oneflow::cpu
