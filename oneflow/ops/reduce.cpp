#include <cmath>

#include "oneflow/dispatch/interpreter.h"
#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/autocast.h"
#include "oneflow/ops/complex.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/linalg.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/pointwise.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/scan.api.h"
#include "oneflow/ops/square_sum.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

constexpr DimMask kAllDims = ~DimMask{0};

DimMask MaskOf(const std::optional<Dims>& dims, const Tensor& input) {
  return dims && !dims->empty() ? ToDimMask(*dims, input.rank()) : kAllDims;
}

Dims ReducedShape(const Dims& shape, DimMask dims, bool keepdim) {
  Dims result;
  for (int64_t d = 0; d < shape.ssize(); ++d) {
    if (keepdim || !Contains(dims, d)) result.push_back(Contains(dims, d) ? 1 : shape[d]);
  }
  return result;
}

// How many elements go into each result.
int64_t GroupSize(const Dims& shape, DimMask dims) {
  return Product(ReducedShape(shape, ~dims, /*keepdim=*/false));
}

void InferReduce(InferContext& context) {
  const auto attrs = context.attrs.As<ReduceAttrs>();
  context.Output(ReducedShape(context.inputs[0].shape(), attrs.dims, attrs.keepdim), attrs.dtype);
}

Tensor Reduce(const OpExpr& op, const Tensor& input, DimMask dims, bool keepdim, DType dtype) {
  if (IsComplex(dtype)) {
    Require<kNotImplementedError>(op.name == "sum" || op.name == "mean", "not defined for ", dtype,
                                  " tensors");
    const Tensor pairs = ViewAsReal(Cast(input, dtype));
    return FromPairs(Reduce(op, pairs, dims & (Bit(input.rank()) - 1), keepdim, RealType(dtype)));
  }
  // Kernels widen as they read. Only a narrowing cast changes values, and must come first.
  const bool widens = PromoteTypes(input.dtype(), dtype) == dtype;
  return Apply(op, {widens ? input : Cast(input, dtype)}, Attrs(ReduceAttrs{dims, keepdim, dtype}));
}

DimMask SavedDims(const GradContext& context) { return context.attrs().As<ReduceAttrs>().dims; }

// A tensor of the result's shape, made broadcastable to the input.
Tensor KeepDims(const GradContext& context, const Tensor& reduced) {
  return Reshape(reduced, ReducedShape(context.input_meta(0).shape, SavedDims(context), true));
}

const OpExpr kSum{
    .name = "sum",
    .infer = InferReduce,
    .grad =
        [](GradContext& context) {
          context.Set(0, Expand(KeepDims(context, context.grad()), context.input_meta(0).shape));
        },
};

const OpExpr kMean{
    .name = "mean",
    .infer = InferReduce,
    .grad =
        [](GradContext& context) {
          const Dims& shape = context.input_meta(0).shape;
          const Tensor share =
              Div(context.grad(), std::max<int64_t>(GroupSize(shape, SavedDims(context)), 1));
          context.Set(0, Expand(KeepDims(context, share), shape));
        },
};

const OpExpr kSquareSum{
    .name = "square_sum",
    .infer = InferReduce,
    .grad =
        [](GradContext& context) {
          context.Set(0, Mul(context.input(0), KeepDims(context, Mul(context.grad(), 2))));
        },
    .saves = {SaveInput(0)},
};

Tensor CountIn(const Tensor& mask, DimMask dims) {
  return Reduce(kSum, mask, dims, /*keepdim=*/true, DType::kInt64);
}

// The product of the others, without dividing by zero. Zeros are set aside, and then multiplied
// back in as far as the second derivative can see them: one other zero at most.
void ProdGrad(GradContext& context) {
  const DimMask dims = SavedDims(context);
  const Tensor input = Cast(context.input(0), context.grad().dtype());
  const Tensor is_zero = Eq(input, 0);
  const Tensor factors = Where(is_zero, 1, input);
  const Tensor others = Div(Reduce(context.op(), factors, dims, true, input.dtype()), factors);
  const Tensor zeros = Where(is_zero, input, 0);
  const Tensor other_zero = Sub(Reduce(kSum, zeros, dims, true, input.dtype()), zeros);
  const Tensor other_count = Sub(CountIn(is_zero, dims), Cast(is_zero, DType::kInt64));
  const Tensor zero_part = Where(Eq(other_count, 0), 1, Where(Eq(other_count, 1), other_zero, 0));
  context.Set(0, Mul(KeepDims(context, context.grad()), Mul(others, zero_part)));
}

const OpExpr kProd{.name = "prod", .infer = InferReduce, .grad = ProdGrad, .saves = {SaveInput(0)}};

void ExtremeGrad(GradContext& context) {
  const Tensor input = context.input(0);
  const Tensor chosen = LogicalOr(Eq(input, KeepDims(context, context.output())), Isnan(input));
  const Tensor share = Div(KeepDims(context, context.grad()), CountIn(chosen, SavedDims(context)));
  context.Set(0, Where(chosen, share, 0));
}

constexpr SaveMask kInputAndOutput = SaveInput(0) | SaveOutput();
const OpExpr kAmax{
    .name = "amax", .infer = InferReduce, .grad = ExtremeGrad, .saves = {kInputAndOutput}};
const OpExpr kAmin{
    .name = "amin", .infer = InferReduce, .grad = ExtremeGrad, .saves = {kInputAndOutput}};
const OpExpr kArgmax{.name = "argmax", .infer = InferReduce};
const OpExpr kArgmin{.name = "argmin", .infer = InferReduce};

template <ErrorKind kKind>
void RequireCandidates(const Tensor& input, DimMask dims) {
  Require<kKind>(GroupSize(input.shape(), dims) > 0,
                 "cannot choose among no elements: a reduced dimension of ", input.shape(),
                 " is empty");
}

Tensor Extreme(const OpExpr& op, const Tensor& input, const std::optional<Dims>& dim,
               bool keepdim) {
  const DimMask dims = MaskOf(dim, input);
  (dims == kAllDims ? RequireCandidates<ErrorKind::kRuntime>
                    : RequireCandidates<kIndexError>)(input, dims);
  return Reduce(op, input, dims, keepdim, input.dtype());
}

void RequireNumbers(const Tensor& input) {
  Require(input.dtype() != DType::kBool, "not defined for bool tensors. Cast to an integer dtype");
}

Tensor ArgExtreme(const OpExpr& op, const Tensor& input, std::optional<int64_t> dim, bool keepdim) {
  const DimMask dims = dim ? Bit(WrapDim(*dim, input.rank())) : kAllDims;
  RequireCandidates<kIndexError>(input, dims);
  return Apply(op, {input}, Attrs(ReduceAttrs{dims, keepdim, DType::kInt64}));
}

std::tuple<Tensor, Tensor> ExtremeAlong(const OpExpr& op, const Tensor& input, int64_t dim,
                                        bool keepdim) {
  const Tensor indices = ArgExtreme(op, input, dim, /*keepdim=*/true);
  const Tensor values = Gather(input, dim, indices);
  if (keepdim) return {values, indices};
  return {Squeeze(values, Dims{dim}), Squeeze(indices, Dims{dim})};
}

// Unlike the other reductions, these read an empty list as no dimensions.
Tensor ReduceTruth(const OpExpr& op, const Tensor& input, const std::optional<Dims>& dim,
                   bool keepdim) {
  const Tensor result =
      Reduce(op, input, dim ? ToDimMask(*dim, input.rank()) : kAllDims, keepdim, DType::kBool);
  return input.dtype() == DType::kUInt8 ? Cast(result, DType::kUInt8) : result;
}

// The input of a statistic, in a type wide enough for the steps in between.
Tensor Widened(const Tensor& input) {
  Require(IsFloating(input.dtype()), "expected a floating-point tensor, but got ", input.dtype());
  return Cast(input, ComputeType(input.dtype()));
}

Tensor WideVariance(const Tensor& input, const std::optional<Dims>& dim,
                    std::optional<bool> unbiased, bool keepdim, std::optional<double> correction) {
  Require<kTypeError>(!unbiased || !correction, "give either unbiased or correction, not both");
  if (IsComplex(input.dtype())) {
    return Add(WideVariance(Real(input), dim, unbiased, keepdim, correction),
               WideVariance(Imag(input), dim, unbiased, keepdim, correction));
  }
  const Tensor values = Widened(input);
  const auto count = static_cast<double>(GroupSize(input.shape(), MaskOf(dim, input)));
  const double freedom = count - correction.value_or(unbiased.value_or(true) ? 1 : 0);
  const Tensor centred = Sub(values, Mean(values, dim, /*keepdim=*/true));
  return Div(SumOfSquares(centred, dim, keepdim), std::max(freedom, 0.0));
}

Tensor Root(const Tensor& input, double degree) {
  static const PointwiseOp& op = FindPointwise("norm_root");
  return CallPointwise(op, {input, degree});
}

Tensor WideNorm(const Tensor& values, double p, const std::optional<Dims>& dim, bool keepdim) {
  if (p == 2) return Root(SumOfSquares(values, dim, keepdim), p);
  if (p == 0) return Sum(Abs(Sign(values)), dim, keepdim);
  const Tensor sizes = Abs(values);
  if (p == 1) return Sum(sizes, dim, keepdim);
  if (std::isinf(p)) return p > 0 ? Amax(sizes, dim, keepdim) : Amin(sizes, dim, keepdim);
  // The power's slope at zero is infinite for p < 1, and must not reach the gradient.
  return Root(Sum(Pow(MaskedFill(sizes, Eq(sizes, 0), 0), p), dim, keepdim), p);
}

}  // namespace

Tensor Sum(const Tensor& input, const std::optional<Dims>& dim, bool keepdim,
           std::optional<DType> dtype) {
  return Reduce(kSum, input, MaskOf(dim, input), keepdim, AccumulatedType(input, dtype));
}

Tensor SumOfSquares(const Tensor& input, const std::optional<Dims>& dim, bool keepdim) {
  const Tensor values = Cast(input, ComputeType(input.dtype()));
  return Reduce(kSquareSum, values, MaskOf(dim, values), keepdim, values.dtype());
}

Tensor Mean(const Tensor& input, const std::optional<Dims>& dim, bool keepdim,
            std::optional<DType> dtype) {
  const DType result = dtype.value_or(input.dtype());
  Require(IsInexact(result), "expected a floating-point input or dtype, but got ", result);
  return Reduce(kMean, input, MaskOf(dim, input), keepdim, result);
}

Tensor Prod(const Tensor& input, std::optional<int64_t> dim, bool keepdim,
            std::optional<DType> dtype) {
  if (IsComplex(dtype.value_or(input.dtype()))) {
    const Tensor values = Cast(input, dtype.value_or(input.dtype()));
    const Tensor rows = dim && input.rank() > 0 ? Movedim(values, {*dim}, {-1}) : Flatten(values);
    const Tensor products = Select(Cumprod(Pad(rows, {1, 0}, "constant", 1.0), -1), -1, -1);
    const DimMask dims = dim ? Bit(WrapDim(*dim, input.rank())) : kAllDims;
    return Clone(Reshape(products, ReducedShape(input.shape(), dims, keepdim)));
  }
  const Tensor factors = Autocast(input, AutocastPolicy::kFloat32);
  return Reduce(kProd, factors, dim ? Bit(WrapDim(*dim, input.rank())) : kAllDims, keepdim,
                AccumulatedType(factors, dtype));
}

Tensor Amax(const Tensor& input, const std::optional<Dims>& dim, bool keepdim) {
  return Extreme(kAmax, input, dim, keepdim);
}

Tensor Amin(const Tensor& input, const std::optional<Dims>& dim, bool keepdim) {
  return Extreme(kAmin, input, dim, keepdim);
}

Tensor MaxOfAll(const Tensor& input) { return Amax(input); }
Tensor MinOfAll(const Tensor& input) { return Amin(input); }
Tensor MaxOfPairs(const Tensor& input, const Tensor& other) { return Maximum(input, other); }
Tensor MinOfPairs(const Tensor& input, const Tensor& other) { return Minimum(input, other); }

std::tuple<Tensor, Tensor> Max(const Tensor& input, int64_t dim, bool keepdim) {
  return ExtremeAlong(kArgmax, input, dim, keepdim);
}

std::tuple<Tensor, Tensor> Min(const Tensor& input, int64_t dim, bool keepdim) {
  return ExtremeAlong(kArgmin, input, dim, keepdim);
}

Tensor Argmax(const Tensor& input, std::optional<int64_t> dim, bool keepdim) {
  RequireNumbers(input);
  return ArgExtreme(kArgmax, input, dim, keepdim);
}

Tensor Argmin(const Tensor& input, std::optional<int64_t> dim, bool keepdim) {
  RequireNumbers(input);
  return ArgExtreme(kArgmin, input, dim, keepdim);
}

Tensor All(const Tensor& input, const std::optional<Dims>& dim, bool keepdim) {
  return ReduceTruth(kProd, input, dim, keepdim);
}

Tensor Any(const Tensor& input, const std::optional<Dims>& dim, bool keepdim) {
  return ReduceTruth(kSum, input, dim, keepdim);
}

Tensor CountNonzero(const Tensor& input, const std::optional<Dims>& dim) {
  return Sum(Cast(input, DType::kBool), dim);
}

Tensor Var(const Tensor& input, const std::optional<Dims>& dim, std::optional<bool> unbiased,
           bool keepdim, std::optional<double> correction) {
  return Cast(WideVariance(input, dim, unbiased, keepdim, correction), RealType(input.dtype()));
}

Tensor Std(const Tensor& input, const std::optional<Dims>& dim, std::optional<bool> unbiased,
           bool keepdim, std::optional<double> correction) {
  return Cast(Root(WideVariance(input, dim, unbiased, keepdim, correction), 2),
              RealType(input.dtype()));
}

Tensor VarOfAll(const Tensor& input, bool unbiased) { return Var(input, std::nullopt, unbiased); }
Tensor StdOfAll(const Tensor& input, bool unbiased) { return Std(input, std::nullopt, unbiased); }

Tensor Norm(const Tensor& input, std::optional<double> p, const std::optional<Dims>& dim,
            bool keepdim, std::optional<DType> dtype) {
  const DType result = dtype.value_or(input.dtype());
  if (IsComplex(input.dtype())) return Norm(Abs(Cast(input, result)), p, dim, keepdim);
  Require(IsFloating(input.dtype()) && PromoteTypes(input.dtype(), result) == result,
          "expected a floating-point tensor and a dtype at least as wide, but got ", input.dtype(),
          " and ", result);
  return Cast(WideNorm(Widened(Cast(input, result)), p.value_or(2), dim, keepdim), result);
}

Tensor NamedNorm(const Tensor& input, std::string_view p, const std::optional<Dims>& dim,
                 bool keepdim, std::optional<DType> dtype) {
  if (p == "nuc") return LinalgNamedNorm(input, p, dim, keepdim, dtype);
  Require(p == "fro", "p must be a number, 'fro' or 'nuc', but got '", p, "'");
  return Norm(input, 2, dim, keepdim, dtype);
}

Tensor Logsumexp(const Tensor& input, const Dims& dim, bool keepdim) {
  const DType dtype = IsFloating(input.dtype()) ? input.dtype() : DefaultDType();
  const Tensor values = Cast(input, ComputeType(dtype));
  if (values.numel() == 0) return Cast(Sub(Sum(values, dim, keepdim), HUGE_VAL), dtype);
  const Tensor shift = NanToNum(Amax(Detach(values), dim, /*keepdim=*/true), 0, 0, 0);
  const Tensor total = Log(Sum(Exp(Sub(values, shift)), dim, keepdim));
  return Cast(Add(total, ViewAs(shift, total)), dtype);
}

Tensor SumToSize(const Tensor& input, const Dims& size) {
  if (input.shape() == size) return input;
  Require(IsBroadcastableTo(size, input.shape()), "the shape ", size, " cannot be broadcast to ",
          input.shape());
  const int64_t lead = input.rank() - size.ssize();
  DimMask dims = 0;
  for (int64_t d = 0; d < input.rank(); ++d) {
    if (d < lead || size[d - lead] != input.shape()[d]) dims |= Bit(d);
  }
  const Tensor total = Reduce(kSum, input, dims, lead == 0, AccumulatedType(input, std::nullopt));
  return total.shape() == size ? total : View(total, size);
}

}  // namespace oneflow::ops
