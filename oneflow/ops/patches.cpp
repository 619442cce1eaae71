#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/image_arguments.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/patches.api.h"
#include "oneflow/ops/result_layout.h"
#include "oneflow/ops/windows.h"

namespace oneflow::ops {
namespace {

std::array<Window, 2> ImageWindows(const Dims& kernel_size, const Dims& dilation,
                                   const Dims& stride) {
  const Pair taps = ToPair(kernel_size, "kernel_size", 1);
  const Pair strides = ToPair(stride, "stride", 1);
  const Pair spacing = ToPair(dilation, "dilation", 1);
  return {Window{taps[0], strides[0], spacing[0]}, Window{taps[1], strides[1], spacing[1]}};
}

Tensor CopyAs(const Tensor& view, const Dims& shape) {
  return View(Clone(view, MemoryFormat::kContiguous), shape);
}

// Splits the last three dimensions into `parts`, reorders those, and merges them into `merged`.
Tensor Regroup(const Tensor& input, Dims parts, const Dims& order, const Dims& merged) {
  Dims shape(input.shape().begin(), input.shape().end() - 3);
  parts.insert_at(0, Product(shape));
  for (const int64_t size : merged) shape.push_back(size);
  return Contiguous(CopyAs(Permute(Reshape(input, parts), order), shape), FormatOf(input));
}

void RequireImagesAndFactor(const Tensor& input, int64_t factor) {
  Require(input.rank() >= 3, "expected an input of shape [..., C, H, W], but got ", input.shape());
  Require(factor > 0, "the factor must be positive, but got ", factor);
}

}  // namespace

Tensor Im2col(const Tensor& input, const Dims& kernel_size, const Dims& dilation,
              const Dims& padding, const Dims& stride) {
  Tensor batch = AsBatch(input);
  Require(batch.size(1) > 0 && batch.size(2) > 0 && batch.size(3) > 0,
          "only the batch dimension can be empty, but got the shape ", input.shape());
  const auto [rows, columns] = ImageWindows(kernel_size, dilation, stride);
  const Pair pads = ToPair(padding, "padding", 0);
  if (pads != Pair{0, 0}) batch = Pad(batch, {pads[1], pads[1], pads[0], pads[0]});
  const Tensor taps = Permute(columns.Over(rows.Over(batch, 2), 3), {0, 1, 4, 5, 2, 3});
  return BatchedLike(input, CopyAs(taps, {batch.size(0), batch.size(1) * rows.taps * columns.taps,
                                          taps.size(4) * taps.size(5)}));
}

Tensor Col2im(const Tensor& input, const Dims& output_size, const Dims& kernel_size,
              const Dims& dilation, const Dims& padding, const Dims& stride) {
  Require(input.rank() == 2 || input.rank() == 3,
          "expected an input of shape [N, C * R * S, L] or [C * R * S, L], but got ",
          input.shape());
  const auto [rows, columns] = ImageWindows(kernel_size, dilation, stride);
  const Pair size = ToPair(output_size, "output_size", 1);
  const Pair pads = ToPair(padding, "padding", 0);
  const int64_t height = size[0] + 2 * pads[0];
  const int64_t width = size[1] + 2 * pads[1];
  const int64_t down = rows.CountIn(height);
  const int64_t across = columns.CountIn(width);
  const int64_t taps = rows.taps * columns.taps;
  Require(input.size(-2) > 0 && input.size(-2) % taps == 0 &&
              input.size(-1) == CheckedMul(down, across),
          "expected a multiple of ", taps, " rows and ", down, " x ", across,
          " columns, but got the shape ", input.shape());
  const int64_t count = input.rank() == 3 ? input.size(0) : 1;
  const int64_t channels = input.size(-2) / taps;
  const Tensor zeros = NewZeros(input, {count, channels, CheckedMul(height, width)});
  const Tensor places =
      Add(View(columns.Positions(across, input.device()), {1, columns.taps, 1, across}),
          View(rows.Positions(down, input.device()), {rows.taps, 1, down, 1}), width);
  const Tensor sums =
      IndexAdd(zeros, 2, Flatten(places), Reshape(input, {count, channels, places.numel()}));
  const Tensor padded = Unflatten(sums, 2, {height, width});
  const Tensor images =
      Contiguous(Narrow(Narrow(padded, 2, pads[0], size[0]), 3, pads[1], size[1]));
  return input.rank() == 3 ? images : Squeeze(images, Dims{0});
}

Tensor PixelShuffle(const Tensor& input, int64_t upscale_factor) {
  const int64_t r = upscale_factor;
  RequireImagesAndFactor(input, r);
  Require(input.size(-3) % CheckedMul(r, r) == 0, "the channels of ", input.shape(),
          " must divide by ", r * r);
  const int64_t channels = input.size(-3) / (r * r);
  return Regroup(input, {channels, r, r, input.size(-2), input.size(-1)}, {0, 1, 4, 2, 5, 3},
                 {channels, CheckedMul(input.size(-2), r), CheckedMul(input.size(-1), r)});
}

Tensor PixelUnshuffle(const Tensor& input, int64_t downscale_factor) {
  const int64_t r = downscale_factor;
  RequireImagesAndFactor(input, r);
  Require(input.size(-2) % r == 0 && input.size(-1) % r == 0, "the height and width of ",
          input.shape(), " must divide by ", r);
  const int64_t height = input.size(-2) / r;
  const int64_t width = input.size(-1) / r;
  return Regroup(input, {input.size(-3), height, r, width, r}, {0, 1, 3, 5, 2, 4},
                 {CheckedMul(input.size(-3), CheckedMul(r, r)), height, width});
}

Tensor ChannelShuffle(const Tensor& input, int64_t groups) {
  Require(input.rank() > 2 && groups > 0 && input.size(1) % groups == 0,
          "expected an input of shape [N, C, ...] whose channels divide into ", groups,
          " groups, but got ", input.shape());
  const Tensor runs = Unflatten(input, 1, {groups, input.size(1) / groups});
  return Contiguous(CopyAs(Transpose(runs, 1, 2), input.shape()), FormatOf(input));
}

}  // namespace oneflow::ops
