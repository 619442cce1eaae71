#include "oneflow/ops/factorizations.h"

#include "oneflow/dispatch/numeric_attrs.h"
#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/autocast.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/matmul.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

void InferLu(InferContext& context) {
  const Tensor& a = context.inputs[0];
  RequireFactorable(a);
  const Dims batch = LeadingSizes(a, 2);
  context.Output(a.shape(), ColumnMajorStrides(a.shape()), a.dtype());
  context.Output(Joined(batch, {std::min(a.size(-2), a.size(-1))}), DType::kInt32);
  context.Output(LeadingSizes(a, 1), DType::kInt64);
  context.Output(batch, DType::kInt32);
}

// What lies beyond the leading square is a triangular solve with one factor, and feeds into that.
void LuGrad(GradContext& context) {
  const NoAutocastScope full_precision;
  const Tensor lu = context.output(0);
  const int64_t size = std::min(lu.size(-2), lu.size(-1));
  const auto square = [&](const Tensor& x) { return Narrow(Narrow(x, -1, 0, size), -2, 0, size); };
  const int64_t along = lu.size(-1) > size ? -1 : -2;
  const auto rest = [&](const Tensor& x) { return Slice(x, along, size, INT64_MAX); };
  const Tensor lower = Transposed(LowerFactor(square(lu)));
  const Tensor upper = Transposed(UpperFactor(square(lu)));
  Tensor of_lower = square(context.grad());
  Tensor of_upper = of_lower;
  Tensor of_rest = rest(context.grad());
  if (along == -1) {
    of_rest = SolveLeft(lower, of_rest, /*upper=*/true);
    of_lower = Sub(of_lower, Matmul(of_rest, Transposed(rest(lu))));
  } else if (lu.size(-2) > size) {
    of_rest = SolveRight(upper, of_rest, /*upper=*/false);
    of_upper = Sub(of_upper, Matmul(Transposed(rest(lu)), of_rest));
  }
  const Tensor middle =
      Add(Tril(Matmul(lower, Tril(of_lower, -1)), -1), Triu(Matmul(Triu(of_upper), upper)));
  const Tensor of_square = SolveRight(upper, SolveLeft(lower, middle, true), false);
  const Tensor permuted = Cat({of_square, of_rest}, along);
  context.Set(
      0, Scatter(permuted, -2, Expand(Unsqueeze(context.output(2), -1), lu.shape()), permuted));
}

const OpExpr kLu{.name = "lu_factor",
                 .infer = InferLu,
                 .grad = LuGrad,
                 .saves = {SaveOutput(0) | SaveOutput(2)}};

const OpExpr kSolveTriangular{
    .name = "solve_triangular",
    .infer =
        [](InferContext& context) {
          const Tensor& a = context.inputs[0];
          const Tensor& b = context.inputs[1];
          RequireFactorable(a);
          RequireFactorable(b);
          RequireSquare(a);
          RequireOneDType(a, b);
          Require(LeadingSizes(a, 1) == LeadingSizes(b, 1), "a right side of shape ", b.shape(),
                  " does not fit matrices of shape ", a.shape());
          context.Output(b.shape(), ColumnMajorStrides(b.shape()), b.dtype());
        },
    .grad =
        [](GradContext& context) {
          const NoAutocastScope full_precision;
          const auto [upper, unit] = context.attrs().As<TriangularAttrs>();
          const Tensor of_b = SolveLeft(Transposed(context.input(0)), context.grad(), !upper, unit);
          if (context.needs(1)) context.Set(1, of_b);
          if (!context.needs(0)) return;
          const Tensor of_a = Neg(Matmul(of_b, Transposed(context.output())));
          context.Set(0, upper ? Triu(of_a, unit ? 1 : 0) : Tril(of_a, unit ? -1 : 0));
        },
    .saves = {SaveInput(0) | SaveOutput(), SaveInput(0)},
};

// Golub and Pereyra's formula, which holds while the rank stays the same.
void PseudoInverseGrad(GradContext& context) {
  const NoAutocastScope full_precision;
  const Tensor a = context.input(0);
  const Tensor p = context.output();
  const Tensor pt = Transposed(p);
  const Tensor gt = Transposed(context.grad());
  const Tensor left = Matmul(Matmul(gt, p), pt);
  const Tensor right = Matmul(Matmul(pt, p), gt);
  const Tensor off_range =
      Add(Sub(left, Matmul(a, Matmul(p, left))), Sub(right, Matmul(Matmul(right, p), a)));
  context.Set(0, Sub(off_range, Matmul(Matmul(pt, context.grad()), pt)));
}

const OpExpr kPseudoInverse{
    .name = "pinv",
    .infer =
        [](InferContext& context) {
          const Tensor& a = context.inputs[0];
          RequireFactorable(a);
          const Dims batch = LeadingSizes(a, 2);
          Require(context.inputs[1].shape() == batch && context.inputs[2].shape() == batch,
                  "expected one tolerance for each matrix");
          context.Output(Joined(batch, {a.size(-1), a.size(-2)}), a.dtype());
        },
    .grad = PseudoInverseGrad,
    .saves = {SaveInput(0) | SaveOutput()},
};

}  // namespace

void RequireSquare(const Tensor& matrices) {
  RequireMatrices(matrices);
  Require(matrices.size(-1) == matrices.size(-2), "expected square matrices, but got the shape ",
          matrices.shape());
}

void RequireFactorable(const Tensor& matrices) {
  RequireMatrices(matrices);
  const DType dtype = matrices.dtype();
  Require(dtype == DType::kFloat32 || dtype == DType::kFloat64,
          "expected float32 or float64, but got ", dtype);
  Require(std::max(matrices.size(-1), matrices.size(-2)) <= INT32_MAX, "matrices of shape ",
          matrices.shape(), " are too large to factor");
}

Dims ColumnMajorStrides(const Dims& shape) {
  Dims swapped = shape;
  std::swap(swapped.back(), swapped[shape.size() - 2]);
  Dims strides = ContiguousStrides(swapped);
  std::swap(strides.back(), strides[shape.size() - 2]);
  return strides;
}

LuFactors FactorLu(const Tensor& a, bool check) {
  const TensorList parts = ApplyOnHost(kLu, {Precise(a)}, Attrs(FactorAttrs{check}));
  return {parts[0], parts[1], parts[2], parts[3]};
}

Tensor LowerFactor(const Tensor& lu) {
  const int64_t size = std::min(lu.size(-2), lu.size(-1));
  return Add(Tril(Narrow(lu, -1, 0, size), -1), Eye(lu.size(-2), size, TensorOptions::Like(lu)));
}

Tensor UpperFactor(const Tensor& lu) {
  return Triu(Narrow(lu, -2, 0, std::min(lu.size(-2), lu.size(-1))));
}

Tensor SolveLeft(const Tensor& a, const Tensor& b, bool upper, bool unit_diagonal) {
  RequireMatrices(a);
  RequireMatrices(b);
  const Dims batch = BroadcastShapes(LeadingSizes(a, 2), LeadingSizes(b, 2));
  const auto expanded = [&](const Tensor& x) {
    return Expand(Precise(x), Joined(batch, {-1, -1}));
  };
  return ApplyOnHost(kSolveTriangular, {expanded(a), expanded(b)},
                     Attrs(TriangularAttrs{upper, unit_diagonal}))[0];
}

Tensor SolveRight(const Tensor& a, const Tensor& b, bool upper, bool unit_diagonal) {
  RequireMatrices(a);
  RequireMatrices(b);
  return Transposed(SolveLeft(Transposed(a), Transposed(b), !upper, unit_diagonal));
}

Tensor PseudoInverse(const Tensor& a, const Tensor& absolute, const Tensor& relative) {
  return ApplyOnHost(kPseudoInverse, {Precise(a), Detach(absolute), Detach(relative)})[0];
}

}  // namespace oneflow::ops
