#pragma once

#include <span>

#include "oneflow/backends/cpu/loops.h"
#include "oneflow/base/function_ref.h"
#include "oneflow/base/scalar.h"
#include "oneflow/dispatch/kernel.h"

namespace oneflow::cpu {

// Small enough that a tile of each operand stays in the first-level cache.
inline constexpr int64_t kTileElements = 1024;

// Space for one tile of any dtype.
struct alignas(kVectorBytes) TileBuffer {
  Tile AsTile(DType dtype, int64_t columns) {
    return {bytes, columns * SizeOf(dtype), SizeOf(dtype)};
  }

  std::byte bytes[kTileElements * sizeof(int64_t)];
};

// The one place that knows how to walk tensors. It broadcasts operands of any strides, packed or
// plain, to one shape, merges the dimensions that it can, and cuts what remains into tiles.
class LoopNest {
 public:
  enum class Order : uint8_t {
    kFastest,  // Follow the first operand through memory, in square tiles if another runs across.
    kLogical,  // Row-major, for when the order of writes shows.
  };
  using Visitor = FunctionRef<void(std::span<const Tile> tiles, int64_t rows, int64_t columns)>;

  // Tiles can be larger if no TileBuffer is to hold one.
  LoopNest(const Dims& shape, std::span<const TensorArg* const> operands,
           Order order = Order::kFastest, int64_t tile_elements = kTileElements);

  int64_t num_tiles() const { return num_tiles_; }
  void Visit(int64_t first_tile, int64_t end_tile, Visitor visit) const {
    VisitAt(bases_, first_tile, end_tile, visit);
  }
  void VisitAll(Visitor visit) const { Visit(0, num_tiles_, visit); }
  void VisitInParallel(Visitor visit) const { VisitInParallel(bases_, visit); }
  // For operands of the same layouts at other addresses.
  void VisitInParallel(std::span<std::byte* const> bases, Visitor visit) const;

 private:
  struct Axis {
    int64_t size;
    Dims strides;  // In bytes, for each operand.
  };

  void AddAxes(const Dims& shape, std::span<const TensorArg* const> operands);
  void MergeAxes();
  void VisitAt(std::span<std::byte* const> bases, int64_t first_tile, int64_t end_tile,
               Visitor visit) const;
  // Moves next to the innermost axis one along which a transposed operand is contiguous.
  bool FindCrossAxis(std::span<const TensorArg* const> operands);

  SmallVector<std::byte*, 8> bases_;
  SmallVector<Axis, 6> axes_;  // Innermost first; at least two.
  int64_t tile_columns_ = 1;
  int64_t tile_rows_ = 1;
  int64_t num_tiles_ = 0;
};

// `length` positions of a dimension. Those of a packed tensor's channels must be whole blocks.
TensorArg Narrow(TensorArg arg, int64_t dim, int64_t start, int64_t length);

// Broadcasts, casts and copies between any two layouts.
void Copy(const TensorArg& to, const TensorArg& from);
void Fill(const TensorArg& to, const Scalar& value);

}  // namespace oneflow::cpu
