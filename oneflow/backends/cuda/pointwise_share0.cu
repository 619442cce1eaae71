#include "oneflow/backends/cuda/pointwise.cuh"

[[maybe_unused]] static const bool kRegistered = oneflow::cuda::RegisterPointwiseShare<0>();
