#pragma once

#include "oneflow/backends/cpu/loop_nest.h"

// Gives pointwise loops what they take: contiguous elements of the compute dtype, or one repeated.
namespace oneflow::cpu {

inline uint64_t RepeatedToWord(int64_t element, DType dtype) {
  const auto word = static_cast<uint64_t>(element);
  if (SizeOf(dtype) == 4) return word * 0x0000000100000001U;
  return SizeOf(dtype) == 1 ? word * 0x0101010101010101U : word;
}

inline bool IsDenseTile(const Tile& tile, DType dtype, int64_t rows, int64_t columns) {
  const int64_t size = SizeOf(dtype);
  return tile.column_stride == size && (rows == 1 || tile.row_stride == columns * size);
}

struct LoadedTile {
  const std::byte* data;
  bool constant;
};

// The tile as it lies if it can be, and otherwise a copy in `buffer`.
inline LoadedTile LoadTile(const Tile& tile, DType dtype, DType compute, int64_t rows,
                           int64_t columns, TileBuffer& buffer) {
  if (dtype == compute && IsDenseTile(tile, compute, rows, columns)) return {tile.data, false};
  const bool constant = tile.column_stride == 0 && (rows == 1 || tile.row_stride == 0);
  ActiveCastLoops().Between(dtype, compute)(buffer.AsTile(compute, columns), tile,
                                            constant ? 1 : rows,
                                            constant ? kVectorBytes / SizeOf(compute) : columns);
  return {buffer.bytes, constant};
}

}  // namespace oneflow::cpu
