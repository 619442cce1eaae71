#include "oneflow/ops/composite.h"

#include <bit>

#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

const OpExpr kRequire{.name = "require", .infer = [](InferContext& context) {
                        context.device = context.inputs[0].device();
                      }};

}  // namespace

void RequireAll(const Tensor& holds, std::string_view message) {
  ApplyAll({kRequire, {All(holds)}, Attrs(Dims(message.begin(), message.end()))});
}

void RequireValues(const Tensor& input) {
  Require<kNotImplementedError>(!input.device().is_meta(),
                                "the result's shape depends on values, which a meta tensor lacks");
  if (Tracing()) {
    FailTracing(
        "the result's shape depends on the values of a tensor, so it cannot be traced into a "
        "graph. Keep the shape fixed with where() or masked_fill()");
  }
}

void RequireFloating(const Tensor& input) {
  Require<kNotImplementedError>(IsFloating(input.dtype()), "not defined for ", input.dtype(),
                                " tensors");
}

void RequireOneDType(const Tensor& a, const Tensor& b) {
  Require(a.dtype() == b.dtype(), "expected one dtype, but got ", a.dtype(), " and ", b.dtype());
}

void RequireMask(const Tensor& mask) {
  Require(mask.dtype() == DType::kBool, "the mask must be a bool tensor, but got ", mask.dtype());
}

void RequireRank(const Tensor& input, int64_t least) {
  Require(input.rank() >= least, "expected at least ", least, " dimensions, but got the shape ",
          input.shape());
}

DType AccumulatedType(const Tensor& input, std::optional<DType> dtype) {
  return dtype.value_or(IsInexact(input.dtype()) ? input.dtype() : DType::kInt64);
}

Tensor ToInexact(const Tensor& input) {
  return IsInexact(input.dtype()) ? input : Cast(input, DefaultDType());
}

Tensor InComputeType(const Tensor& input, FunctionRef<Tensor(const Tensor&)> formula) {
  const Tensor values = ToInexact(input);
  if (!IsHalf(values.dtype())) return formula(values);
  return Cast(formula(Cast(values, DType::kFloat32)), values.dtype());
}

Tensor AtLeast1d(const Tensor& input) { return input.rank() == 0 ? Unsqueeze(input, 0) : input; }

Tensor Transposed(const Tensor& matrices) { return Transpose(matrices, -2, -1); }

Tensor Iota(int64_t count, const Tensor& like) {
  return ArangeTo(count, {DType::kInt64, like.device()});
}

Tensor PositionsAlong(const Tensor& input, int64_t dim) {
  Dims shape(input.rank(), 1);
  if (input.rank() > 0) shape[WrapDim(dim, input.rank())] = input.size(dim);
  return View(Iota(input.size(dim), input), shape);
}

Dims LeadingSizes(const Tensor& input, int64_t count) {
  return {input.shape().begin(), input.shape().end() - count};
}

Dims Joined(Dims first, const Dims& second) {
  first.append(second.begin(), second.end());
  return first;
}

Tensor CountLeading(const Tensor& sorted, const Tensor& values,
                    FunctionRef<Tensor(const Tensor&, const Tensor&)> precedes) {
  const int64_t length = sorted.size(-1);
  Tensor count = Zeros(values.shape(), {DType::kInt64, values.device()});
  for (auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(length)); step > 0; step /= 2) {
    const Tensor probe = ClampMax(Add(count, step), length);
    count = Where(precedes(Gather(sorted, -1, Sub(probe, 1)), values), probe, count);
  }
  return count;
}

TensorList ApplyOnHost(const OpExpr& op, TensorSpan inputs, const Attrs& attrs) {
  const Device device = inputs[0].device();
  if (device.type != DeviceType::kCuda) return ApplyAll({op, inputs, attrs});
  const NonBlockingScope blocking(false);
  TensorList moved;
  for (const Tensor& input : inputs) {
    Require(input.device() == device, "expected all tensors on one device, but found ", device,
            " and ", input.device());
    moved.push_back(To(input, {.device = Device{}}));
  }
  TensorList outputs = ApplyAll({op, moved, attrs});
  for (Tensor& output : outputs) output = To(output, {.device = device});
  return outputs;
}

}  // namespace oneflow::ops
