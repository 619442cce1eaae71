#include "oneflow/backends/cpu/conv.h"
#include "oneflow/backends/cpu/gemm.h"
#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/backends/cpu/staging.h"

namespace oneflow::cpu {
namespace {

// One group of one image as a matrix, with a row for each weight of a filter and a column for each
// output pixel. Calls `visit(entry, pixel)` for each entry, with a null pixel in the padding.
template <class T>
void ForEachPatchEntry(const ConvProblem& problem, T* patches, T* image, const auto& visit) {
  const ConvAttrs& attrs = problem.attrs;
  const Dims& in = problem.tensors[kConvInput]->shape;
  const Dims& kernel = problem.tensors[kConvWeight]->shape;
  const Dims& out = problem.tensors[kConvOutput]->shape;
  const int64_t taps = kernel[2] * kernel[3];
  ParallelFor(kernel[1], GrainFor(taps * out[2] * out[3]), [&](int64_t begin, int64_t end) {
    T* entry = patches + begin * taps * out[2] * out[3];
    for (int64_t row = begin * taps; row < end * taps; ++row) {
      T* channel = image + row / taps * in[2] * in[3];
      const int64_t top = row % taps / kernel[3] * attrs.dilation[0] - attrs.padding[0];
      const int64_t left = row % kernel[3] * attrs.dilation[1] - attrs.padding[1];
      for (int64_t i = 0, y = top; i < out[2]; ++i, y += attrs.stride[0]) {
        for (int64_t j = 0, x = left; j < out[3]; ++j, x += attrs.stride[1]) {
          const bool inside = y >= 0 && y < in[2] && x >= 0 && x < in[3];
          visit(*entry++, inside ? channel + y * in[3] + x : nullptr);
        }
      }
    }
  });
}

template <class T>
void Convolve(const ConvProblem& problem) {
  std::array<Staged, 3> staged;
  for (const ConvRole role : {kConvInput, kConvWeight, kConvOutput}) {
    staged[role] = problem.Stage(role, kDTypeOf<T>, Layout::RowMajor(problem.tensors[role]->shape));
  }
  const Staged& result = staged[problem.computed];
  if (problem.bias.present) {
    Copy(result.arg(), problem.BiasOfPixels());
  } else {
    Fill(result.arg(), 0);
  }

  const Dims& out = problem.tensors[kConvOutput]->shape;
  const int64_t groups = problem.attrs.groups;
  const int64_t filters = out[1] / groups;
  const int64_t filter_size = problem.tensors[kConvWeight]->numel() / out[1];
  const int64_t pixels = out[2] * out[3];
  const int64_t image_size = problem.tensors[kConvInput]->numel() / (out[0] * groups);
  const Staged scratch = Staged::Scratch(problem.stream, {filter_size, pixels}, kDTypeOf<T>);
  T* const patches = scratch.as<T>();
  const auto patch_matrix = Matrix<T>::RowMajor(patches, filter_size, pixels);

  for (int64_t i = 0; i < out[0] * groups; ++i) {
    T* const image = staged[kConvInput].as<T>() + i * image_size;
    T* const weights = staged[kConvWeight].as<T>() + i % groups * filters * filter_size;
    T* const maps = staged[kConvOutput].as<T>() + i * filters * pixels;
    const auto weight_matrix = Matrix<T>::RowMajor(weights, filters, filter_size);
    const auto map_matrix = Matrix<T>::RowMajor(maps, filters, pixels);
    if (problem.computed == kConvInput) {
      Gemm(patch_matrix, weight_matrix.Transposed(), map_matrix, false);
      ForEachPatchEntry(problem, patches, image, [](T entry, T* pixel) {
        if (pixel) *pixel += entry;
      });
      continue;
    }
    ForEachPatchEntry(problem, patches, image,
                      [](T& entry, const T* pixel) { entry = pixel ? *pixel : 0; });
    if (problem.computed == kConvOutput) {
      Gemm(map_matrix, weight_matrix, patch_matrix, true);
    } else {
      Gemm(weight_matrix, map_matrix, patch_matrix.Transposed(), true);
    }
  }
  result.Commit();
}

}  // namespace

void ConvolveWithGemm(const ConvProblem& problem) {
  VisitFloatType(problem.tensors[kConvInput]->dtype, [&]<class T>(T) { Convolve<T>(problem); });
}

}  // namespace oneflow::cpu
