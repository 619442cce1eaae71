#pragma once

#include <library_types.h>

#include <array>
#include <cstdint>

namespace oneflow::emulator {

// What a cuDNN operation describes. Tensors are by role: input, weight, output.
struct Convolution {
  struct Tensor {
    std::array<int64_t, 4> sizes;
    std::array<int64_t, 4> strides;
    cudaDataType type;
    int64_t id;
    int64_t alignment;
  };

  void Run(const std::array<void*, 3>& addresses) const;

  std::array<Tensor, 3> tensors;
  std::array<int64_t, 2> stride;
  std::array<int64_t, 2> padding;
  std::array<int64_t, 2> dilation;
  bool flips;
  int computed;
  double alpha;
  double beta;
};

}  // namespace oneflow::emulator
