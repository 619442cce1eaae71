#include <algorithm>

#include "oneflow/backends/cpu/conv.h"
#include "oneflow/backends/cpu/gemm.h"
#include "oneflow/backends/cpu/staging.h"

// Convolution as one matrix product, with a row for each output pixel of the batch. It rearranges
// the activations and leaves the weights as they are, where oneDNN does the opposite. So it wins
// where the weights are the larger: deep layers, at small batches.
namespace oneflow::cpu {
namespace {

constexpr int64_t kLeastWeights = 1 << 16;

// Calls `visit(entries, pixels)` for each weight of a filter, with the input pixels that it meets
// and their places in `patches`.
void ForEachTap(const ConvProblem& problem, const TensorArg& patches,
                FunctionRef<void(const TensorArg&, const TensorArg&)> visit) {
  const ConvAttrs& attrs = problem.attrs;
  const Dims& weight = problem.tensors[kConvWeight]->shape;
  const int64_t taps = weight[2] * weight[3];
  for (int64_t tap = 0; tap < taps; ++tap) {
    TensorArg pixels = *problem.tensors[kConvInput];
    TensorArg entries = Narrow(patches, 1, tap, weight[1]);
    entries.strides[1] = taps;
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t dim = 2 + axis;
      const int64_t stride = attrs.stride[axis];
      const int64_t offset =
          (axis == 0 ? tap / weight[3] : tap % weight[3]) * attrs.dilation[axis] -
          attrs.padding[axis];
      const int64_t first = CeilDiv(std::max<int64_t>(-offset, 0), stride);
      const int64_t end = std::min(
          entries.shape[dim], CeilDiv(std::max<int64_t>(pixels.shape[dim] - offset, 0), stride));
      const int64_t count = std::max<int64_t>(end - first, 0);
      entries = Narrow(entries, dim, first, count);
      pixels = Narrow(pixels, dim, first * stride + offset, count);
      pixels.strides[dim] *= stride;
    }
    visit(entries, pixels);
  }
}

Matrix<float> RowsOf(const TensorArg& channels_last) {
  const int64_t channels = channels_last.shape[1];
  return Matrix<float>::RowMajor(channels_last.as<float>(), channels_last.numel() / channels,
                                 channels);
}

}  // namespace

bool SuitsPatches(const ConvProblem& problem) {
  const TensorArg& weight = *problem.tensors[kConvWeight];
  const TensorArg& output = *problem.tensors[kConvOutput];
  const int64_t filters = weight.shape[0];
  const int64_t depth = weight.numel() / filters;
  // The input's gradient would have to add up windows that overlap.
  if (problem.fused || problem.attrs.groups > 1 || ChannelBlock() == 0 ||
      weight.numel() < kLeastWeights || std::ranges::max(problem.attrs.stride) > 1024 ||
      (problem.computed == kConvInput && depth > weight.shape[1])) {
    return false;
  }
  // The weights must outnumber the activations by this much.
  const int64_t margin = problem.computed == kConvInput ? 4 : 2;
  return output.numel() / filters <= weight.numel() / (depth + filters) / margin;
}

void ConvolveWithPatches(const ConvProblem& problem) {
  Dims shape = problem.tensors[kConvOutput]->shape;
  const Staged weight = problem.Stage(kConvWeight, DType::kFloat32,
                                      Layout::RowMajor(problem.tensors[kConvWeight]->shape));
  const Staged output = problem.Stage(kConvOutput, DType::kFloat32, Layout::DimLast(shape, 1));
  const auto filters =
      Matrix<float>::RowMajor(weight.as<float>(), shape[1], weight.arg().numel() / shape[1]);
  shape[1] = filters.columns;
  const Staged room = Staged::Scratch(problem.stream, shape, DType::kFloat32);
  TensorArg patches = room.arg();
  patches.strides = Layout::DimLast(shape, 1).strides;

  if (problem.computed == kConvInput) {
    Gemm(RowsOf(patches), RowsOf(output.arg()), filters, false);
    if (problem.attrs.stride != Pair{1, 1}) Fill(*problem.tensors[kConvInput], 0);
    ForEachTap(problem, patches,
               [](const TensorArg& entries, const TensorArg& pixels) { Copy(pixels, entries); });
    return;
  }
  if (problem.attrs.padding != Pair{0, 0}) Fill(patches, 0);
  ForEachTap(problem, patches, &Copy);
  if (problem.computed == kConvWeight) {
    Gemm(filters, RowsOf(output.arg()).Transposed(), RowsOf(patches), false);
    weight.Commit();
    return;
  }
  if (problem.bias.present) Copy(output.arg(), problem.BiasOfPixels());
  Gemm(RowsOf(output.arg()), RowsOf(patches), filters.Transposed(), problem.bias.present);
  output.Commit();
}

}  // namespace oneflow::cpu
