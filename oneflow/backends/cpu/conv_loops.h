#pragma once

#include <span>

#include "oneflow/backends/cpu/loops.h"

// The inner loops of OneFlow's own convolutions. They work on one block of ChannelBlock() channels,
// which is one vector. Strides are in floats.
namespace oneflow::cpu {

// A batch whose channels lie in whole blocks: packed, or channels-last.
struct BlockedImages {
  BlockedImages Block(int64_t block) const {
    BlockedImages moved = *this;
    moved.data += block * block_stride;
    return moved;
  }

  float* data;
  int64_t height;
  int64_t width;
  int64_t image_stride;
  int64_t block_stride;
  int64_t pixel_stride;
};

// What is done to a block of results on its way to memory. Both pointers may be null.
struct ConvEpilogue {
  const float* bias = nullptr;
  const float* addend = nullptr;  // Laid out like the results, which may take its place.
  bool relu = false;
};

// Note [Winograd]: F(4x4, 3x3) takes 6x6 inputs and a 3x3 filter to 36 points, where convolution is
// a product, and from there to a tile of 4x4 outputs: 36 multiplications in place of 144. Summed
// over channels, that is one matrix product for each point. The input's gradient is a convolution
// too, and the weight's runs the same transforms the other way round.
inline constexpr int64_t kWinogradTile = 4;
inline constexpr int64_t kWinogradPoints = 36;

// A matrix for each point.
struct PointMatrices {
  PointMatrices At(int64_t row, int64_t column) const {
    return {data + row * row_stride + column, point_stride, row_stride};
  }
  Matrix<float> Of(int64_t point, int64_t rows, int64_t columns) const {
    return {data + point * point_stride, rows, columns, row_stride, 1};
  }

  float* data;
  int64_t point_stride;
  int64_t row_stride;
};

// Consecutive tiles of a batch's outputs. Each is a row of the matrices.
struct TileRange {
  int64_t first;
  int64_t count;
  int64_t down;
  int64_t across;
};

// A square of plain 3x3 filters: a block of outputs by a block of inputs.
struct FilterSquare {
  float* data;
  int64_t stride;     // From one output to the next.
  const float* next;  // The square that will be wanted after this one.
};

struct WinogradLoops {
  void (*from_inputs)(const PointMatrices& to, const BlockedImages& from, const TileRange& tiles,
                      int64_t top_padding, int64_t left_padding);
  void (*from_outputs)(const PointMatrices& to, const BlockedImages& from, const TileRange& tiles);
  void (*to_outputs)(const BlockedImages& to, const PointMatrices& from, const TileRange& tiles,
                     const ConvEpilogue& epilogue);
  // A row for each input. With `backward` the filters are turned round, with a row for each output.
  void (*from_filters)(const PointMatrices& to, const FilterSquare& from, bool backward);
  void (*to_filters)(const FilterSquare& to, const PointMatrices& from, bool accumulate);
};
ONEFLOW_DECLARE_LOOPS(WinogradLoops)

// One weight of a depthwise filter, and where it reads the source.
struct Tap {
  int64_t offset;
  int64_t weight;
};

// A rectangle of pixels.
struct PixelGrid {
  float* data;
  int64_t row_stride;
  int64_t column_stride;
};

struct DepthwiseLoops {
  // Each result is the sum, over the taps, of a weight times the source at that offset.
  void (*correlate)(const PixelGrid& out, const PixelGrid& source, int64_t rows, int64_t columns,
                    std::span<const Tap> taps, const float* weights, const ConvEpilogue& epilogue);
  // Adds to each tap's weight the products of `grad` with the source at that offset.
  void (*accumulate)(float* weights, const PixelGrid& grad, const PixelGrid& source, int64_t rows,
                     int64_t columns, std::span<const Tap> taps);
};
ONEFLOW_DECLARE_LOOPS(DepthwiseLoops)

}  // namespace oneflow::cpu
