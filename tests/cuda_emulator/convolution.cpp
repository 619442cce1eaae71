#include "convolution.h"

#include "stand_in.h"

namespace oneflow::emulator {
namespace {

// Calls `visit` with the offset of each element, channels innermost.
void ForEachOffset(const Convolution::Tensor& tensor, const auto& visit) {
  const auto& [sizes, strides] = std::tie(tensor.sizes, tensor.strides);
  for (int64_t n = 0; n < sizes[0]; ++n) {
    for (int64_t pixel = 0; pixel < sizes[2] * sizes[3]; ++pixel) {
      const int64_t start =
          n * strides[0] + pixel / sizes[3] * strides[2] + pixel % sizes[3] * strides[3];
      for (int64_t c = 0; c < sizes[1]; ++c) visit(start + c * strides[1]);
    }
  }
}

void AddScaled(double* __restrict__ to, const double* __restrict__ from, double scale,
               int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] += scale * from[i];
}

}  // namespace

void Convolution::Run(const std::array<void*, 3>& addresses) const {
  std::array<std::vector<double>, 3> dense;
  for (int role = 0; role < 3; ++role) {
    ForEachOffset(tensors[role], [&](int64_t offset) {
      dense[role].push_back(role == computed ? 0
                                             : Read(addresses[role], tensors[role].type, offset));
    });
  }
  const auto [batch, channels, height, width] = tensors[0].sizes;
  const auto [filters, depth, tap_rows, tap_columns] = tensors[1].sizes;
  const int64_t out_width = tensors[2].sizes[3];
  const int64_t pixels = tensors[2].sizes[2] * out_width;
  const int64_t taps = tap_rows * tap_columns;
  const int64_t group_filters = filters / (channels / depth);
  for (int64_t position = 0; position < batch * pixels; ++position) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t row =
          position % pixels / out_width * stride[0] + tap / tap_columns * dilation[0] - padding[0];
      const int64_t column =
          position % out_width * stride[1] + tap % tap_columns * dilation[1] - padding[1];
      if (row < 0 || row >= height || column < 0 || column >= width) continue;
      double* x = &dense[0][((position / pixels * height + row) * width + column) * channels];
      for (int64_t k = 0, next_group = group_filters; k < filters; ++k) {
        if (k == next_group) std::tie(x, next_group) = std::pair(x + depth, k + group_filters);
        double* const w = &dense[1][(k * taps + (flips ? taps - 1 - tap : tap)) * depth];
        double& y = dense[2][position * filters + k];
        if (computed == 2) y += Dot(x, w, depth);
        if (computed == 1) AddScaled(w, x, y, depth);
        if (computed == 0) AddScaled(x, w, y, depth);
      }
    }
  }
  const double* result = dense[computed].data();
  const cudaDataType type = tensors[computed].type;
  ForEachOffset(tensors[computed], [&](int64_t offset) {
    Write(addresses[computed], type, offset,
          alpha * *result++ + (beta == 0 ? 0 : beta * Read(addresses[computed], type, offset)));
  });
}

}  // namespace oneflow::emulator
