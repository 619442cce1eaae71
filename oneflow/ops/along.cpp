#include "oneflow/dispatch/interpreter.h"
#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/ops/along.api.h"
#include "oneflow/ops/complex.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/reduce.api.h"

namespace oneflow::ops {
namespace {

void InferLikeInput(InferContext& context) {
  context.Output(context.inputs[0].shape(), context.inputs[0].dtype());
}

Tensor SumAlong(const GradContext& context, const Tensor& values) {
  return Sum(values, Dims{context.attrs().As<AlongAttrs>().dim}, /*keepdim=*/true);
}

const OpExpr kCumsum{
    .name = "cumsum",
    .infer = InferLikeInput,
    .grad =
        [](GradContext& context) {
          const auto attrs = context.attrs().As<AlongAttrs>();
          context.Set(0, Apply(context.op(), {context.grad()},
                               Attrs(AlongAttrs{attrs.dim, !attrs.reverse})));
        },
};

const OpExpr kSoftmaxBackward{.name = "softmax_backward", .infer = InferLikeInput};
const OpExpr kSoftmax{
    .name = "softmax",
    .infer = InferLikeInput,
    .grad =
        [](GradContext& context) {
          const Tensor& g = context.grad();
          const Tensor y = context.output();
          context.Set(0, GradEnabled() ? Mul(y, Sub(g, SumAlong(context, Mul(g, y))))
                                       : Apply(kSoftmaxBackward, {g, y}, context.attrs()));
        },
    .saves = {SaveOutput()},
};

const OpExpr kLogSoftmaxBackward{.name = "log_softmax_backward", .infer = InferLikeInput};
const OpExpr kLogSoftmax{
    .name = "log_softmax",
    .infer = InferLikeInput,
    .grad =
        [](GradContext& context) {
          const Tensor& g = context.grad();
          const Tensor y = context.output();
          context.Set(0, GradEnabled() ? Sub(g, Mul(Exp(y), SumAlong(context, g)))
                                       : Apply(kLogSoftmaxBackward, {g, y}, context.attrs()));
        },
    .saves = {SaveOutput()},
};

const OpExpr kArgsort{
    .name = "argsort",
    .infer =
        [](InferContext& context) {
          const auto attrs = context.attrs.As<AlongAttrs>();
          Dims shape = context.inputs[0].shape();
          if (!shape.empty()) shape[attrs.dim] = attrs.count;
          context.Output(shape, DType::kInt64);
        },
};

Tensor Normalize(const OpExpr& op, const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  const Tensor values = Cast(input, dtype.value_or(input.dtype()));
  RequireFloating(values);
  return Apply(op, {values}, Attrs(AlongAttrs{WrapDim(dim, input.rank())}));
}

Tensor FirstInOrder(const Tensor& input, int64_t dim, bool descending, int64_t count) {
  return Apply(kArgsort, {input}, Attrs(AlongAttrs{WrapDim(dim, input.rank()), descending, count}));
}

}  // namespace

Tensor Cumsum(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  const DType result = AccumulatedType(input, dtype);
  if (IsComplex(result)) {
    const Tensor values = Cast(input, result);
    return Complex(Cumsum(Real(values), dim), Cumsum(Imag(values), dim));
  }
  return Apply(kCumsum, {Cast(input, result)}, Attrs(AlongAttrs{WrapDim(dim, input.rank())}));
}

Tensor Softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  return Normalize(kSoftmax, input, dim, dtype);
}

Tensor LogSoftmax(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  return Normalize(kLogSoftmax, input, dim, dtype);
}

Tensor Argsort(const Tensor& input, int64_t dim, bool descending, bool /*stable*/) {
  return WithStrides(FirstInOrder(input, dim, descending, input.size(dim)), StridesLike(input));
}

std::tuple<Tensor, Tensor> Sort(const Tensor& input, int64_t dim, bool descending, bool stable) {
  const Tensor indices = Argsort(input, dim, descending, stable);
  return {WithStrides(Gather(input, dim, indices), indices.strides()), indices};
}

std::tuple<Tensor, Tensor> Topk(const Tensor& input, int64_t k, int64_t dim, bool largest,
                                bool /*sorted*/) {
  Require(k >= 0 && k <= input.size(dim), "k must be between 0 and ", input.size(dim), ", but got ",
          k);
  const Tensor indices = FirstInOrder(input, dim, largest, input.rank() == 0 ? 1 : k);
  return {Gather(input, dim, indices), indices};
}

}  // namespace oneflow::ops
