#include <limits>

#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/norm.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/result_layout.h"
#include "oneflow/ops/sample_norm.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

// The number of elements in one channel of one sample.
int64_t ChannelSize(const Tensor& input, TensorSpan per_channel) {
  Require<kIndexError>(input.rank() >= 2, "expected an input of shape [N, C, ...], but got ",
                       input.shape());
  RequireFloating(input);
  for (const Tensor& given : per_channel) {
    if (!given) continue;
    Require(given.shape() == Dims{input.size(1)}, "expected one value for each channel of ",
            input.shape(), ", but got the shape ", given.shape());
    Require(ComputeType(given.dtype()) == ComputeType(input.dtype()), "the input is ",
            input.dtype(), ", but a weight, bias or statistic is ", given.dtype());
  }
  return Product(Dims(input.shape().begin() + 2, input.shape().end()));
}

}  // namespace

Tensor GroupNorm(const Tensor& input, int64_t num_groups, const Tensor& weight, const Tensor& bias,
                 double eps) {
  const int64_t area = ChannelSize(input, {weight, bias});
  const int64_t channels = input.size(1);
  Require(num_groups > 0 && channels % num_groups == 0, "the channels of ", input.shape(),
          " do not divide into ", num_groups, " groups");
  const int64_t size = channels / num_groups * area;
  const Tensor groups =
      Reshape(Cast(input, ComputeType(input.dtype())), {input.size(0), num_groups, size});
  Tensor result = View(LayerNorm(groups, {size}, {}, {}, eps), {input.size(0), channels, area});
  if (weight && bias) {
    result = Addcmul(Unsqueeze(bias, 1), result, Unsqueeze(weight, 1));
  } else if (weight) {
    result = Mul(result, Unsqueeze(weight, 1));
  } else if (bias) {
    result = Add(result, Unsqueeze(bias, 1));
  }
  return Contiguous(Cast(Reshape(result, input.shape()), input.dtype()), FormatOf(input));
}

Tensor InstanceNorm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                    const Tensor& weight, const Tensor& bias, bool use_input_stats, double momentum,
                    double eps) {
  const int64_t area = ChannelSize(input, {running_mean, running_var, weight, bias});
  if (!use_input_stats)
    return BatchNorm(Contiguous(input), running_mean, running_var, weight, bias, false, 0, eps);
  Require<kValueError>(area != 1, "each channel needs more than one element, but got the shape ",
                       input.shape());
  if (input.numel() == 0) return Clone(input);
  // Each channel of each sample becomes a channel of one sample.
  const int64_t count = input.size(0);
  const auto repeated = [&](const Tensor& given) { return given ? Repeat(given, {count}) : given; };
  const Tensor means = repeated(running_mean);
  const Tensor variances = repeated(running_var);
  const Tensor result = BatchNorm(Reshape(input, {1, count * input.size(1), area}), means,
                                  variances, repeated(weight), repeated(bias), true, momentum, eps);
  if (running_mean && running_var) {
    CopyInPlace(Detach(running_mean), Mean(View(Detach(means), {count, -1}), Dims{0}));
    CopyInPlace(Detach(running_var), Mean(View(Detach(variances), {count, -1}), Dims{0}));
  }
  return Reshape(result, input.shape());
}

Tensor RmsNorm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight,
               std::optional<double> eps) {
  const int64_t count = normalized_shape.ssize();
  Require<kValueError>(count <= input.rank(), "the input's shape ", input.shape(),
                       " has fewer dimensions than the normalized_shape ", normalized_shape);
  Require(count > 0 && Dims(input.shape().end() - count, input.shape().end()) == normalized_shape,
          "the input's shape ", input.shape(), " must end in the normalized_shape ",
          normalized_shape, ", which cannot be empty");
  RequireFloating(input);
  if (weight) {
    Require(weight.shape() == normalized_shape, "the weight must have the normalized_shape ",
            normalized_shape, ", but got ", weight.shape());
  }
  const Tensor x = Cast(input, ComputeType(input.dtype()));
  const double least = x.dtype() == DType::kFloat64 ? std::numeric_limits<double>::epsilon()
                                                    : std::numeric_limits<float>::epsilon();
  Dims dims;
  for (int64_t dim = -count; dim < 0; ++dim) dims.push_back(dim);
  const Tensor result = Mul(x, Rsqrt(Add(Mean(Square(x), dims, true), eps.value_or(least))));
  return Cast(weight ? Mul(result, weight) : result, input.dtype());
}

}  // namespace oneflow::ops
