#include <cmath>

#include "oneflow/dispatch/interpreter.h"
#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/ops/complex.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/global.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

void InferNew(InferContext& context) {
  const auto attrs = context.attrs.As<NewTensorAttrs>();
  context.device = attrs.device;
  context.Output(context.attrs.List(0), context.attrs.List(1), attrs.dtype);
}

const OpExpr kEmpty{.name = "empty", .infer = InferNew};
const OpExpr kFull{.name = "full", .infer = InferNew};
const OpExpr kArange{
    .name = "arange",
    .infer =
        [](InferContext& context) {
          const auto attrs = context.attrs.As<ArangeAttrs>();
          context.device = attrs.device;
          context.Output({attrs.length}, attrs.dtype);
        },
};

Tensor New(const OpExpr& op, const Dims& size, const Dims& strides, const TensorOptions& options,
           const Operand& fill = 0.0) {
  if (fill.is_tensor()) {
    Require<kTypeError>(fill.tensor().rank() == 0 && !fill.tensor().requires_grad(),
                        "the value must be a number, or a 0-dim tensor that does not require grad");
    return New(op, size, strides, options, NumberOf(fill.tensor()));
  }
  const DType dtype = options.dtype.value_or(fill.dtype());
  if (IsComplex(dtype)) {
    const Tensor result = FromPairs(
        New(kEmpty, PairShape(size), PairStrides(strides), {RealType(dtype), options.device}));
    return &op == &kEmpty ? result : FillInPlace(result, fill);
  }
  const Scalar& value = fill.scalar();
  value.RequireFits(dtype);
  return Apply(op, {},
               Attrs(NewTensorAttrs{dtype, options.ResolvedDevice(), value}, size, strides));
}

Tensor Sequence(int64_t length, const Scalar& start, const Scalar& step, DType dtype,
                const TensorOptions& options) {
  Require<kNotImplementedError>(dtype != DType::kBool, "not defined for bool tensors");
  return Apply(kArange, {},
               Attrs(ArangeAttrs{dtype, options.ResolvedDevice(), length, start, step}));
}

}  // namespace

Tensor Empty(const Dims& size, const TensorOptions& options,
             std::optional<MemoryFormat> memory_format) {
  return New(kEmpty, size, StridesFor(size, memory_format.value_or(MemoryFormat::kContiguous)),
             options);
}

Tensor EmptyStrided(const Dims& size, const Dims& stride, const TensorOptions& options) {
  return New(kEmpty, size, stride, options);
}

Tensor Full(const Dims& size, const Operand& fill_value, const TensorOptions& options) {
  return New(kFull, size, ContiguousStrides(size), options, fill_value);
}

Tensor Zeros(const Dims& size, const TensorOptions& options) { return Full(size, 0.0, options); }
Tensor Ones(const Dims& size, const TensorOptions& options) { return Full(size, 1.0, options); }

Tensor EmptyLike(const Tensor& input, const TensorOptions& options,
                 std::optional<MemoryFormat> memory_format) {
  return SpreadLike(
      New(kEmpty, input.shape(), StridesLike(input, memory_format), options.Or(input)), input);
}

Tensor FullLike(const Tensor& input, const Operand& fill_value, const TensorOptions& options,
                std::optional<MemoryFormat> memory_format) {
  return SpreadLike(
      New(kFull, input.shape(), StridesLike(input, memory_format), options.Or(input), fill_value),
      input);
}

Tensor ZerosLike(const Tensor& input, const TensorOptions& options,
                 std::optional<MemoryFormat> memory_format) {
  return FullLike(input, 0, options, memory_format);
}

Tensor OnesLike(const Tensor& input, const TensorOptions& options,
                std::optional<MemoryFormat> memory_format) {
  return FullLike(input, 1, options, memory_format);
}

Tensor NewEmpty(const Tensor& input, const Dims& size, const TensorOptions& options) {
  return Empty(size, options.Or(input));
}

Tensor NewZeros(const Tensor& input, const Dims& size, const TensorOptions& options) {
  return Zeros(size, options.Or(input));
}

Tensor NewOnes(const Tensor& input, const Dims& size, const TensorOptions& options) {
  return Ones(size, options.Or(input));
}

Tensor NewFull(const Tensor& input, const Dims& size, const Operand& fill_value,
               const TensorOptions& options) {
  return Full(size, fill_value, options.Or(input));
}

Tensor ArangeTo(const Scalar& end, const TensorOptions& options) {
  return Arange(0, end, 1, options);
}

Tensor Arange(const Scalar& start, const Scalar& end, const Scalar& step,
              const TensorOptions& options) {
  const bool floating = start.is_floating() || end.is_floating() || step.is_floating();
  Require(!step.Equals(0), "the step cannot be zero");
  const double span = (end.To<double>() - start.To<double>()) / step.To<double>();
  Require(span >= 0, "cannot get from ", start, " to ", end, " in steps of ", step);
  Require(span < 0x1p62, "the range from ", start, " to ", end, " in steps of ", step,
          " is too long");
  auto length = static_cast<int64_t>(std::ceil(span));
  if (!floating) {
    // Doubles cannot tell large integers apart.
    const __int128 distance = __int128{end.To<int64_t>()} - start.To<int64_t>();
    const __int128 stride = step.To<int64_t>();
    length = static_cast<int64_t>(distance / stride) + static_cast<int64_t>(distance % stride != 0);
  }
  const DType dtype = options.dtype.value_or(floating ? DefaultDType() : DType::kInt64);
  return Sequence(length, start, step, dtype, options);
}

Tensor Linspace(const Scalar& start, const Scalar& end, int64_t steps,
                const TensorOptions& options) {
  Require(steps >= 0, "the number of steps cannot be negative, but got ", steps);
  const double step =
      steps > 1 ? (end.To<double>() - start.To<double>()) / static_cast<double>(steps - 1) : 0.0;
  const DType dtype = options.dtype.value_or(DefaultDType());
  if (IsComplex(dtype))
    return Cast(Linspace(start, end, steps, {RealType(dtype), options.device}), dtype);
  Tensor result = Sequence(steps, start.To<double>(), step, dtype, options);
  // Rounding in the step must not move the end point.
  if (steps > 1) FillInPlace(Select(result, 0, -1), end);
  return result;
}

Tensor Eye(int64_t n, std::optional<int64_t> m, const TensorOptions& options) {
  Tensor result = Zeros({n, m.value_or(n)}, options);
  FillInPlace(Diagonal(result), 1);
  return result;
}

}  // namespace oneflow::ops
