#include "oneflow/ops/activation.api.h"
#include "oneflow/ops/autocast.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/pointwise.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

Tensor ScaledElu(const Tensor& input, const Scalar& alpha, double scale, double input_scale,
                 const Dest& dest) {
  static const PointwiseOp& op = FindPointwise("elu");
  return CallPointwise(op, {input, alpha, scale, input_scale}, dest);
}

}  // namespace

Tensor Hardtanh(const Tensor& input, const Scalar& min_val, const Scalar& max_val,
                const Dest& dest) {
  static const PointwiseOp& op = FindPointwise("hardtanh");
  Require<kValueError>(!(min_val.To<double>() > max_val.To<double>()), "min_val (", min_val,
                       ") cannot be greater than max_val (", max_val, ")");
  return CallPointwise(op, {input, min_val, max_val}, dest);
}

Tensor Relu6(const Tensor& input, const Dest& dest) { return Hardtanh(input, 0, 6, dest); }

Tensor Prelu(const Tensor& input, const Tensor& weight) {
  static const PointwiseOp& op = FindPointwise("leaky_relu");
  const int64_t channels = input.rank() > 1 ? input.size(1) : 1;
  Require(weight.rank() <= 1 && (weight.numel() == 1 || weight.numel() == channels),
          "expected one weight, or one for each of ", channels, " channels, but got shape ",
          weight.shape());
  const Tensor values = Autocast(input, AutocastPolicy::kLower);
  const Tensor slopes = Autocast(weight, AutocastPolicy::kLower);
  Require(values.dtype() == slopes.dtype(), "the input is ", values.dtype(), ", but the weight is ",
          slopes.dtype());
  Dims shape(input.rank(), 1);
  if (input.rank() > 1) shape[1] = weight.numel();
  return CallPointwise(op, {values, Reshape(slopes, shape)});
}

Tensor Elu(const Tensor& input, const Scalar& alpha, const Dest& dest) {
  return ScaledElu(input, alpha, 1, 1, dest);
}

Tensor Celu(const Tensor& input, const Scalar& alpha, const Dest& dest) {
  Require(!alpha.Equals(0), "alpha cannot be 0");
  return ScaledElu(input, alpha, 1, 1 / alpha.To<double>(), dest);
}

Tensor Selu(const Tensor& input, const Dest& dest) {
  return ScaledElu(input, 1.6732632423543772, 1.0507009873554805, 1, dest);
}

Tensor Glu(const Tensor& input, int64_t dim) {
  static const PointwiseOp& op = FindPointwise("glu");
  Require(input.rank() > 0 && input.size(dim) % 2 == 0, "dimension ", dim,
          " must have an even size, but the shape is ", input.shape());
  const std::vector<Tensor> halves = Chunk(input, 2, dim);
  return CallPointwise(op, {halves[0], halves[1]});
}

Tensor Gelu(const Tensor& input, std::string_view approximate) {
  static const PointwiseOp& exact = FindPointwise("gelu");
  static const PointwiseOp& by_tanh = FindPointwise("gelu_tanh");
  Require(approximate == "none" || approximate == "tanh",
          "approximate must be 'none' or 'tanh', but got '", approximate, "'");
  return CallPointwise(approximate == "none" ? exact : by_tanh, {input});
}

Tensor Hardshrink(const Tensor& input, const Scalar& lambd) {
  RequireFloating(input);
  return Where(Le(Abs(input), lambd), 0, input);
}

Tensor Softshrink(const Tensor& input, const Scalar& lambd) {
  const auto width = lambd.To<double>();
  Require(width >= 0, "lambd cannot be negative, but got ", lambd);
  const Tensor kept = Hardshrink(input, lambd);
  return Sub(kept, Sign(Detach(kept)), width);
}

Tensor Tanhshrink(const Tensor& input) { return Sub(input, Tanh(input)); }

Tensor QuickGelu(const Tensor& input) { return Mul(input, Sigmoid(Mul(input, 1.702))); }

Tensor SquareRelu(const Tensor& input) { return Square(Relu(input)); }

}  // namespace oneflow::ops
