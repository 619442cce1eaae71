#include "oneflow/ops/complex.h"

#include <cmath>
#include <numbers>

#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

bool HasPairLayout(const TensorMeta& meta, int64_t offset) {
  if (Product(meta.shape) == 0) return true;
  for (size_t d = 0; d + 1 < meta.shape.size(); ++d) {
    if (meta.shape[d] > 1 && meta.strides[d] % 2 != 0) return false;
  }
  return meta.strides.back() == 1 && offset % 2 == 0;
}

const OpExpr kRealView{
    .name = "view_as_real",
    .view =
        [](ViewGeometry& view, const Attrs&) {
          TensorMeta& meta = view.meta;
          Require(IsComplex(meta.dtype), "expected a complex tensor, but got ", meta.dtype);
          meta = {PairShape(meta.shape), PairStrides(meta.strides), RealType(meta.dtype),
                  meta.device};
          view.offset = CheckedMul(view.offset, 2);
        },
    .grad = [](GradContext& context) { context.Set(0, FromPairs(context.grad())); },
};

const OpExpr kComplexView{
    .name = "view_as_complex",
    .view =
        [](ViewGeometry& view, const Attrs&) {
          TensorMeta& meta = view.meta;
          Require(meta.dtype == DType::kFloat32 || meta.dtype == DType::kFloat64,
                  "expected float32 or float64, but got ", meta.dtype);
          Require(!meta.shape.empty() && meta.shape.back() == 2,
                  "the last dimension must have size 2, but the shape is ", meta.shape);
          Require(HasPairLayout(meta, view.offset),
                  "the last stride must be 1, and the others and the offset even, but got ",
                  meta.strides, " and ", view.offset, ". Call contiguous() first");
          Require<kNotImplementedError>(!meta.device.is_global(),
                                        "a global tensor cannot be complex");
          meta.shape.pop_back();
          meta.strides.pop_back();
          for (int64_t& stride : meta.strides) stride /= 2;
          meta.dtype = ComplexType(meta.dtype);
          view.offset /= 2;
        },
    .grad = [](GradContext& context) { context.Set(0, ViewAsReal(context.grad())); },
};

}  // namespace

Dims PairShape(Dims shape) {
  shape.push_back(2);
  return shape;
}

Dims PairStrides(Dims strides) {
  for (int64_t& stride : strides) stride = CheckedMul(stride, 2);
  strides.push_back(1);
  return strides;
}

Tensor PairsOf(const Tensor& input) {
  return IsComplex(input.dtype()) ? ViewAsReal(input) : Stack({input, ZerosLike(input)}, -1);
}

Tensor FromPairs(const Tensor& pairs) {
  const Tensor view = ViewAsComplex(HasPairLayout(pairs.meta(), pairs.offset())
                                        ? pairs
                                        : Clone(pairs, MemoryFormat::kContiguous));
  return view.requires_grad() ? view : view.Detached();
}

Operand NumberOf(const Tensor& input) {
  if (!IsComplex(input.dtype())) return Item(input);
  return Operand::Complex(Item(Real(input)).To<double>(), Item(Imag(input)).To<double>());
}

Tensor ViewAsReal(const Tensor& input) { return Apply(kRealView, {input}); }
Tensor ViewAsComplex(const Tensor& input) { return Apply(kComplexView, {input}); }

Tensor Real(const Tensor& input) {
  return IsComplex(input.dtype()) ? Select(ViewAsReal(input), -1, 0) : input;
}

Tensor Imag(const Tensor& input) { return Select(ViewAsReal(input), -1, 1); }

Tensor Complex(const Tensor& real, const Tensor& imag) {
  RequireOneDType(real, imag);
  return FromPairs(Stack(BroadcastTensors({real, imag}), -1));
}

Tensor Polar(const Tensor& abs, const Tensor& angle) {
  RequireOneDType(abs, angle);
  RequireFloating(abs);
  return Complex(Mul(abs, Cos(angle)), Mul(abs, Sin(angle)));
}

Tensor Conj(const Tensor& input) {
  return IsComplex(input.dtype()) ? Complex(Real(input), Neg(Imag(input))) : input;
}

Tensor ConjPhysical(const Tensor& input) { return Conj(input); }
Tensor ResolveConj(const Tensor& input) { return input; }
bool IsConj(const Tensor&) { return false; }

Tensor Adjoint(const Tensor& input) {
  if (input.rank() > 0) RequireMatrices(input);
  return input.rank() == 0 ? Conj(input) : Transpose(Conj(input), -2, -1);
}

Tensor Angle(const Tensor& input) {
  if (IsComplex(input.dtype())) return Atan2(Imag(input), Real(input));
  // The sign of NaN is 0.
  const Tensor values = ToInexact(input);
  return MaskedFill(Mul(Sign(ClampMax(values, 0)), -std::numbers::pi), Isnan(values), NAN);
}

Tensor Sgn(const Tensor& input) {
  if (!IsComplex(input.dtype())) return Sign(input);
  const Tensor size = Abs(input);
  const Tensor divisor = MaskedFill(size, Eq(size, 0), HUGE_VAL);
  return FromPairs(Div(ViewAsReal(input), Unsqueeze(divisor, -1)));
}

Tensor Isreal(const Tensor& input) {
  return IsComplex(input.dtype()) ? Eq(Imag(input), 0) : OnesLike(input, {DType::kBool});
}

}  // namespace oneflow::ops
