#include "oneflow/dispatch/interpreter.h"
#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/ops/complex.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/matmul.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

void InferMatmul(InferContext& context) {
  const Tensor& a = context.inputs[0];
  const Tensor& b = context.inputs[1];
  const Tensor& bias = context.inputs[2];
  const bool transpose_b = context.attrs.As<MatmulAttrs>().transpose_b;
  Require(a.size(-1) == b.size(transpose_b ? -1 : -2), "the shapes ", a.shape(), " and ", b.shape(),
          transpose_b ? " (transposed)" : "", " cannot be multiplied");
  RequireOneDType(a, b);
  Require<kNotImplementedError>(a.dtype() != DType::kBool, "not defined for bool tensors");
  Dims shape = a.shape();
  shape.back() = b.size(transpose_b ? -2 : -1);
  if (bias) {
    Require(bias.dtype() == a.dtype() && IsBroadcastableTo(bias.shape(), shape), "a ", bias.dtype(),
            " bias of shape ", bias.shape(), " does not fit a ", a.dtype(), " result of shape ",
            shape);
  }
  context.Output(shape, a.dtype());
}

void MatmulGrad(GradContext& context);

const OpExpr kMatmul{.name = "matmul",
                     .infer = InferMatmul,
                     .grad = MatmulGrad,
                     .saves = {SaveInput(1), SaveInput(0)},
                     .autocast = AutocastPolicy::kLower};

Tensor Multiply(const Tensor& a, const Tensor& b, bool transpose_b = false,
                const Tensor& bias = {}) {
  if (IsComplex(a.dtype()) || IsComplex(b.dtype())) [[unlikely]] {
    RequireOneDType(a, b);
    const NoAutocastScope full_precision;
    const Tensor a_re = Contiguous(Real(a)), a_im = Contiguous(Imag(a));
    const Tensor b_re = Contiguous(Real(b)), b_im = Contiguous(Imag(b));
    const Tensor re = Multiply(a_re, b_re, transpose_b, bias ? Real(bias) : bias);
    const Tensor im = Multiply(a_re, b_im, transpose_b, bias ? Imag(bias) : bias);
    return Complex(Sub(re, Multiply(a_im, b_im, transpose_b)),
                   Multiply(a_im, b_re, transpose_b, im));
  }
  return Apply(kMatmul, {a, b, bias}, Attrs(MatmulAttrs{transpose_b}));
}

Tensor AsRows(const Tensor& tensor) {
  return tensor.rank() == 1 ? Unsqueeze(tensor, 0) : Flatten(tensor, 0, -2);
}

void MatmulGrad(GradContext& context) {
  const bool transpose_b = context.attrs().As<MatmulAttrs>().transpose_b;
  Tensor g = context.grad();
  if (context.needs(2)) context.Set(2, g);
  if (context.needs(0)) context.Set(0, Multiply(g, context.input(1), !transpose_b));
  if (!context.needs(1)) return;
  Tensor a = context.input(0);
  if (context.input_meta(1).shape.size() == 2) {
    a = AsRows(a);
    g = AsRows(g);
  }
  context.Set(1,
              transpose_b ? Multiply(Transpose(g, -1, -2), a) : Multiply(Transpose(a, -1, -2), g));
}

Tensor ExpandBatch(const Tensor& matrices, Dims batch) {
  batch.push_back(matrices.size(-2));
  batch.push_back(matrices.size(-1));
  return batch == matrices.shape() ? matrices : Expand(matrices, batch);
}

void RequireRanks(const Tensor& a, int64_t a_rank, const Tensor& b, int64_t b_rank) {
  Require(a.rank() == a_rank && b.rank() == b_rank, "expected tensors of ", a_rank, " and ", b_rank,
          " dimensions, but got the shapes ", a.shape(), " and ", b.shape());
}

}  // namespace

Tensor Matmul(const Tensor& input, const Tensor& other) {
  Require(input.rank() > 0 && other.rank() > 0,
          "both tensors need at least one dimension, but got the shapes ", input.shape(), " and ",
          other.shape());
  if (other.rank() == 2) return Multiply(input, other);
  if (other.rank() == 1) return Squeeze(Multiply(input, Unsqueeze(other, 1)), Dims{-1});
  if (input.rank() == 1) return Squeeze(Matmul(Unsqueeze(input, 0), other), Dims{-2});
  const Dims batch = BroadcastShapes(LeadingSizes(input, 2), LeadingSizes(other, 2));
  return Multiply(ExpandBatch(input, batch), ExpandBatch(other, batch));
}

Tensor Mm(const Tensor& input, const Tensor& mat2) {
  RequireRanks(input, 2, mat2, 2);
  return Multiply(input, mat2);
}

Tensor Bmm(const Tensor& input, const Tensor& mat2) {
  RequireRanks(input, 3, mat2, 3);
  Require(input.size(0) == mat2.size(0), "the stacks ", input.shape(), " and ", mat2.shape(),
          " differ in length");
  return Multiply(input, mat2);
}

Tensor Mv(const Tensor& input, const Tensor& vec) {
  RequireRanks(input, 2, vec, 1);
  const NoAutocastScope full_precision;
  return Matmul(input, vec);
}

Tensor Dot(const Tensor& input, const Tensor& tensor) {
  RequireRanks(input, 1, tensor, 1);
  const NoAutocastScope full_precision;
  return Matmul(input, tensor);
}

Tensor Outer(const Tensor& input, const Tensor& vec2) {
  RequireRanks(input, 1, vec2, 1);
  return Mul(Unsqueeze(input, 1), vec2);
}

Tensor Addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2, const Scalar& beta,
             const Scalar& alpha) {
  RequireRanks(mat1, 2, mat2, 2);
  const auto scaled = [&](const Tensor& tensor, const Scalar& factor) {
    if (factor.Equals(1)) return tensor;
    return Mul(tensor, IsInexact(tensor.dtype()) ? factor : factor.RoundedTo(DType::kInt64));
  };
  // With beta = 0, a NaN in the input must not reach the result.
  const Tensor bias = beta.Equals(0) ? ZeroInPlace(Clone(input)) : scaled(input, beta);
  return Multiply(scaled(mat1, alpha), mat2, false, bias);
}

Tensor Linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  Require(
      input.rank() > 0 && (weight.rank() == 1 || weight.rank() == 2),
      "expected an input of at least one dimension and a weight of one or two, but got the shapes ",
      input.shape(), " and ", weight.shape());
  if (weight.rank() == 2) return Multiply(input, weight, /*transpose_b=*/true, bias);
  return bias ? Add(Matmul(input, weight), bias) : Matmul(input, weight);
}

}  // namespace oneflow::ops
