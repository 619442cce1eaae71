#include "oneflow/backends/cuda/conv.h"
#include "oneflow/backends/cuda/elements.cuh"
#include "oneflow/backends/cuda/launch.cuh"
#include "oneflow/base/logging.h"
#include "oneflow/base/settings.h"
#include "oneflow/dispatch/pointwise.h"

namespace oneflow::cuda {
namespace {

struct Image {
  __device__ std::byte* At(int64_t n, int64_t c, int64_t h, int64_t w) const {
    return data + n * strides[0] + c * strides[1] + h * strides[2] + w * strides[3];
  }

  std::byte* data;
  int64_t sizes[4];
  int64_t strides[4];  // In bytes.
};

struct DirectConv {
  __device__ double Read(const Image& image, int64_t n, int64_t c, int64_t row,
                         int64_t column) const {
    return Load<double>(image.At(n, c, row, column), dtype);
  }
  // The input position that a tap of an output position reads, or -1 in the padding.
  __device__ int64_t Source(int axis, int64_t position, int64_t tap) const {
    const int64_t source = position * stride[axis] + tap * dilation[axis] - padding[axis];
    return source >= 0 && source < x.sizes[2 + axis] ? source : -1;
  }
  // The output position whose tap reads an input position, or -1.
  __device__ int64_t Target(int axis, int64_t source, int64_t tap) const {
    const int64_t span = source + padding[axis] - tap * dilation[axis];
    return span >= 0 && span % stride[axis] == 0 && span / stride[axis] < y.sizes[2 + axis]
               ? span / stride[axis]
               : -1;
  }

  __device__ double Output(int64_t n, int64_t k, int64_t p, int64_t q) const {
    double sum = 0;
    for (int64_t tap = 0; tap < w.sizes[2] * w.sizes[3]; ++tap) {
      const int64_t r = tap / w.sizes[3];
      const int64_t s = tap % w.sizes[3];
      const int64_t row = Source(0, p, r);
      const int64_t column = Source(1, q, s);
      if (row < 0 || column < 0) continue;
      const int64_t first = k / filters * w.sizes[1];
      for (int64_t c = 0; c < w.sizes[1]; ++c)
        sum += Read(x, n, first + c, row, column) * Read(w, k, c, r, s);
    }
    return sum;
  }

  __device__ double InputGrad(int64_t n, int64_t c, int64_t row, int64_t column) const {
    double sum = 0;
    for (int64_t tap = 0; tap < w.sizes[2] * w.sizes[3]; ++tap) {
      const int64_t r = tap / w.sizes[3];
      const int64_t s = tap % w.sizes[3];
      const int64_t p = Target(0, row, r);
      const int64_t q = Target(1, column, s);
      if (p < 0 || q < 0) continue;
      const int64_t first = c / w.sizes[1] * filters;
      const int64_t own = c % w.sizes[1];
      for (int64_t k = first; k < first + filters; ++k)
        sum += Read(y, n, k, p, q) * Read(w, k, own, r, s);
    }
    return sum;
  }

  __device__ double WeightGrad(int64_t k, int64_t c, int64_t r, int64_t s) const {
    double sum = 0;
    const int64_t channel = k / filters * w.sizes[1] + c;
    for (int64_t pixel = 0; pixel < y.sizes[2] * y.sizes[3]; ++pixel) {
      const int64_t p = pixel / y.sizes[3];
      const int64_t q = pixel % y.sizes[3];
      const int64_t row = Source(0, p, r);
      const int64_t column = Source(1, q, s);
      if (row < 0 || column < 0) continue;
      for (int64_t n = 0; n < y.sizes[0]; ++n)
        sum += Read(y, n, k, p, q) * Read(x, n, channel, row, column);
    }
    return sum;
  }

  Image x;
  Image w;
  Image y;
  int64_t stride[2];
  int64_t padding[2];
  int64_t dilation[2];
  int64_t filters;  // In a group.
  DType dtype;
};

// Plain rather than fast: a thread sums for one element, in double.
template <ConvRole kComputed>
__global__ void ConvolveDirectly(DirectConv conv, Image out, int64_t count) {
  for (int64_t i = FirstItem(); i < count; i += ItemStep()) {
    const int64_t plane = i / out.sizes[3] / out.sizes[2];
    const int64_t a = plane / out.sizes[1];
    const int64_t b = plane % out.sizes[1];
    const int64_t c = i / out.sizes[3] % out.sizes[2];
    const int64_t d = i % out.sizes[3];
    if constexpr (kComputed == kConvOutput)
      Store(out.At(a, b, c, d), conv.dtype, conv.Output(a, b, c, d));
    if constexpr (kComputed == kConvInput)
      Store(out.At(a, b, c, d), conv.dtype, conv.InputGrad(a, b, c, d));
    if constexpr (kComputed == kConvWeight)
      Store(out.At(a, b, c, d), conv.dtype, conv.WeightGrad(a, b, c, d));
  }
}

Image ImageOf(const TensorArg& arg) {
  Image image{arg.data};
  for (int dim = 0; dim < 4; ++dim) {
    image.sizes[dim] = arg.shape[dim];
    image.strides[dim] = arg.strides[dim] * SizeOf(arg.dtype);
  }
  return image;
}

bool AvoidsCudnn() {
  static const bool avoids = [] {
    const std::string_view choice = Environment("ONEFLOW_CUDA_CONV");
    Require<kValueError>(choice.empty() || choice == "cudnn" || choice == "direct",
                         "ONEFLOW_CUDA_CONV must be cudnn or direct, but is ", choice);
    return choice == "direct";
  }();
  return avoids;
}

template <ConvRole kComputed>
void Convolve(const KernelCall& call, const TensorArg& x, const TensorArg& w, const TensorArg& y) {
  const TensorArg& out = call.out[0];
  if (x.numel() == 0 || y.numel() == 0) return Fill(call.stream, out, 0);
  const auto attrs = call.attrs.As<ConvAttrs>();
  if (!AvoidsCudnn() && ConvolveWithCudnn({call.stream, attrs, {&x, &w, &y}, kComputed})) return;
  LogVerbose(1, {"the convolution of ", x.shape, " and ", w.shape, " runs without cuDNN, slowly"});
  const DirectConv conv{ImageOf(x),
                        ImageOf(w),
                        ImageOf(y),
                        {attrs.stride[0], attrs.stride[1]},
                        {attrs.padding[0], attrs.padding[1]},
                        {attrs.dilation[0], attrs.dilation[1]},
                        w.shape[0] / attrs.groups,
                        out.dtype};
  Launch(call.stream, Grid::For(call.stream, out.numel()), ConvolveDirectly<kComputed>, conv,
         ImageOf(out), out.numel());
}

void AddBias(Stream& stream, const TensorArg& out, const TensorArg& bias) {
  static const Kernel& add = KernelsFor("add")[static_cast<int>(DeviceType::kCuda)];
  std::array<TensorArg, 2> operands{out, bias};
  operands[1].shape = {bias.shape[0], 1, 1};
  operands[1].strides = {bias.strides[0], 0, 0};
  const Attrs attrs(pointwise::PointwiseAttrs{static_cast<int64_t>(ComputeType(out.dtype)),
                                              static_cast<int64_t>(out.dtype)});
  add.run({stream, operands, {&out, 1}, attrs, add.data});
}

void Forward(const KernelCall& call) {
  Convolve<kConvOutput>(call, call.in[0], call.in[1], call.out[0]);
  if (call.in[2].present) AddBias(call.stream, call.out[0], call.in[2]);
}

const CudaKernel kConv("conv2d", Forward, PackedUse::kProduces);
const CudaKernel kInputGrad(
    "conv2d_input_grad",
    [](const KernelCall& call) { Convolve<kConvInput>(call, call.out[0], call.in[1], call.in[0]); },
    PackedUse::kProduces);
const CudaKernel kWeightGrad("conv2d_weight_grad", [](const KernelCall& call) {
  Convolve<kConvWeight>(call, call.in[0], call.out[0], call.in[1]);
});

}  // namespace
}  // namespace oneflow::cuda
