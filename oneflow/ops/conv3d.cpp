#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/conv.api.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/volume_arguments.h"
#include "oneflow/ops/windows.h"

// The slices of a volume join the batch and the kernel's depth joins the channels, so that one 2-d
// convolution does all the arithmetic.
namespace oneflow::ops {

Tensor Conv3d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Dims& stride,
              const Dims& padding, const Dims& dilation, int64_t groups) {
  Tensor batch = AsVolumes(input);
  RequireWeightRank(weight, 5);
  const Triple strides = ToTriple(stride, "stride", 1);
  const Triple pads = ToTriple(padding, "padding", 0);
  const Triple spacing = ToTriple(dilation, "dilation", 1);
  Require(groups > 0 && batch.size(1) == CheckedMul(weight.size(1), groups) && batch.size(2) > 0,
          "an input of shape ", input.shape(), " does not suit a weight of shape ", weight.shape(),
          " with groups=", groups);
  if (pads.depth > 0) batch = Pad(batch, {0, 0, 0, 0, pads.depth, pads.depth});
  const Window window{weight.size(2), strides.depth, spacing.depth};
  const Tensor slabs = Permute(window.Over(batch, 2), {0, 2, 1, 5, 3, 4});
  const Dims images{CheckedMul(slabs.size(0), slabs.size(1)),
                    CheckedMul(slabs.size(2), window.taps), slabs.size(4), slabs.size(5)};
  const Tensor result = Conv2d(Reshape(slabs, images), Flatten(weight, 1, 2), bias, strides.plane,
                               pads.plane, spacing.plane, groups);
  return VolumesLike(input, Transpose(Unflatten(result, 0, {slabs.size(0), slabs.size(1)}), 1, 2));
}

Tensor Conv3dNamedPadding(const Tensor& input, const Tensor& weight, const Tensor& bias,
                          const Dims& stride, std::string_view padding, const Dims& dilation,
                          int64_t groups) {
  if (padding == "valid") return Conv3d(input, weight, bias, stride, Dims{0}, dilation, groups);
  Require(padding == "same", "padding must be numbers, 'valid' or 'same', but got '", padding, "'");
  Require(std::ranges::all_of(stride, [](int64_t step) { return step == 1; }),
          "padding='same' needs stride 1, but got ", stride);
  RequireWeightRank(weight, 5);
  const Triple spacing = ToTriple(dilation, "dilation", 1);
  Dims halves;
  Dims odd(6, 0);
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t total =
        CheckedMul(axis == 0 ? spacing.depth : spacing.plane[axis - 1], weight.size(2 + axis) - 1);
    halves.push_back(total / 2);
    odd[5 - 2 * axis] = total % 2;
  }
  return Conv3d(odd == Dims(6, 0) ? input : Pad(input, odd), weight, bias, stride, halves, dilation,
                groups);
}

Tensor ConvTranspose3d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                       const Dims& stride, const Dims& padding, const Dims& output_padding,
                       int64_t groups, const Dims& dilation) {
  const Tensor batch = AsVolumes(input);
  RequireWeightRank(weight, 5);
  const Triple strides = ToTriple(stride, "stride", 1);
  const Triple pads = ToTriple(padding, "padding", 0);
  const Triple extra = ToTriple(output_padding, "output_padding", 0);
  const Triple spacing = ToTriple(dilation, "dilation", 1);
  Require(extra.depth < std::max(strides.depth, spacing.depth),
          "output_padding must be less than the stride or the dilation, but got ", output_padding);
  const Window window{weight.size(2), strides.depth, spacing.depth};
  const int64_t slices = batch.size(2);
  const int64_t depth =
      CheckedAdd(CheckedMul(slices - 1, window.stride), CheckedAdd(window.Reach(), extra.depth));
  Require(slices > 0 && depth > 2 * pads.depth, "with padding ", padding, ", an input of shape ",
          input.shape(), " leaves no output");
  const Tensor images =
      ConvTranspose2d(Flatten(Transpose(batch, 1, 2), 0, 1), Flatten(weight, 1, 2), {},
                      strides.plane, pads.plane, extra.plane, groups, spacing.plane);
  const int64_t channels = images.size(1) / window.taps;
  RequireBias(bias, channels);
  const Tensor taps = Permute(Reshape(images, {batch.size(0), slices, channels, window.taps,
                                               images.size(2), images.size(3)}),
                              {0, 2, 3, 1, 4, 5});
  const Tensor sums =
      IndexAdd(NewZeros(images, {batch.size(0), channels, depth, images.size(2), images.size(3)}),
               2, Flatten(window.Positions(slices, input.device())), Flatten(taps, 2, 3));
  const Tensor result = Slice(sums, 2, pads.depth, depth - pads.depth);
  if (!bias) return VolumesLike(input, result);
  return VolumesLike(input, Add(result, Reshape(Cast(bias, result.dtype()), {channels, 1, 1, 1})));
}

}  // namespace oneflow::ops
