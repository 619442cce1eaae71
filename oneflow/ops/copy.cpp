#include "oneflow/ops/copy.h"

#include "oneflow/device/placement.h"
#include "oneflow/dispatch/interpreter.h"
#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/ops/complex.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/result_layout.h"

namespace oneflow::ops {
namespace {

const OpExpr kCopy{
    .name = "copy",
    .infer =
        [](InferContext& context) {
          const auto attrs = context.attrs.As<NewTensorAttrs>();
          context.device = attrs.device;
          RequireReadable(context.inputs[0], context.device);
          context.Output(context.inputs[0].shape(), context.attrs.List(1), attrs.dtype);
        },
    .grad = [](GradContext& context) { context.Set(0, context.grad()); },
};

// An overwrite takes the old value as its first input: it gives the result its layout, and gets a
// gradient of zero.
void InferOverwrite(InferContext& context) {
  const Tensor& self = context.inputs[0];
  context.device = self.device();
  if (context.inputs.size() > 1) {
    const Tensor& source = context.inputs[1];
    RequireReadable(source, self.device());
    Require(IsBroadcastableTo(source.shape(), self.shape()), "a source of shape ", source.shape(),
            " cannot be broadcast to the shape ", self.shape());
  }
  context.outputs.push_back(self.meta());
}

void OverwriteGrad(GradContext& context) {
  if (context.needs(0)) context.Set(0, ZerosLike(context.grad()));
  if (context.num_inputs() > 1 && context.needs(1)) context.Set(1, context.grad());
}

const OpExpr kAssign{
    .name = "assign", .infer = InferOverwrite, .grad = OverwriteGrad, .crosses_devices = true};
const OpExpr kFill{.name = "fill", .infer = InferOverwrite, .grad = OverwriteGrad};

Tensor Copy(const Tensor& input, const Dims& strides, DType dtype, Device device) {
  if (IsComplex(input.dtype()) || IsComplex(dtype)) [[unlikely]] {
    if (!IsComplex(dtype))
      return Copy(dtype == DType::kBool ? Ne(input, 0) : Real(input), strides, dtype, device);
    return FromPairs(Copy(PairsOf(input), PairStrides(strides), RealType(dtype), device));
  }
  return Apply(kCopy, {input}, Attrs(NewTensorAttrs{dtype, device}, input.shape(), strides));
}

// A job has no use for pinned memory: its copies always wait.
Tensor PinnedCopy(const Tensor& input, DType dtype, std::optional<MemoryFormat> format,
                  bool non_blocking) {
  TensorMeta meta{input.shape(), StridesLike(input, format), dtype};
  if (Tracing()) return Copy(input, meta.strides, dtype, {});
  auto storage = Storage::Pinned(CheckedMul(input.numel(), SizeOf(dtype)));
  return CopyInPlace(Tensor::OnStorage(std::move(storage), std::move(meta), 0), input,
                     non_blocking);
}

}  // namespace

void RequireReadable(const Tensor& source, Device target) {
  Require<kNotImplementedError>(
      !source.device().is_meta() || target.is_meta(),
      "a tensor on the meta device has no data to copy. To move a module, use to_empty()");
}

Tensor ToWithoutWaiting(const Tensor& input, const TensorOptions& options,
                        std::optional<MemoryFormat> memory_format, bool copy) {
  if (input.device().type == DeviceType::kCuda && !input.device().is_global() && options.device &&
      options.device->is_cpu() && !options.device->is_global()) {
    return PinnedCopy(input, options.dtype.value_or(input.dtype()), memory_format,
                      /*non_blocking=*/true);
  }
  const NonBlockingScope scope(true);
  return To(input, options, memory_format, copy);
}

Tensor Pinned(const Tensor& input) {
  Require(input.device().is_cpu(), "only CPU tensors can be pinned, but this one is on ",
          input.device());
  return input.storage().is_pinned()
             ? input
             : PinnedCopy(input, input.dtype(), std::nullopt, /*non_blocking=*/false);
}

Dims StridesLike(const Tensor& input, std::optional<MemoryFormat> memory_format) {
  if (memory_format.value_or(MemoryFormat::kPreserve) != MemoryFormat::kPreserve) {
    return StridesFor(input.shape(), *memory_format);
  }
  if (IsDense(input.shape(), input.strides())) return input.strides();
  return ResultStrides(input.shape(), {input});
}

Tensor To(const Tensor& input, const TensorOptions& options,
          std::optional<MemoryFormat> memory_format, bool copy) {
  const DType dtype = options.dtype.value_or(input.dtype());
  Device device = options.device ? ResolveDevice(*options.device) : input.device();
  if (input.device().is_global() && !device.is_global())
    device = Retyped(input.device(), device.type);
  const MemoryFormat format = memory_format.value_or(MemoryFormat::kPreserve);
  if (!copy && dtype == input.dtype() && device == input.device() &&
      (format == MemoryFormat::kPreserve || format == FormatOf(input))) {
    return input;
  }
  return Copy(input, StridesLike(input, format), dtype, device);
}

Tensor Gathered(const Tensor& input, Device device) {
  if (!input.device().is_global()) return To(input, {.device = device});
  return Copy(input, StridesLike(input), input.dtype(), ResolveDevice(device.local()));
}

Tensor CopyWithStrides(const Tensor& input, const Dims& strides) {
  return Copy(input, strides, input.dtype(), input.device());
}

Tensor Clone(const Tensor& input, std::optional<MemoryFormat> memory_format) {
  return CopyWithStrides(input, StridesLike(input, memory_format));
}

Tensor Contiguous(const Tensor& input, std::optional<MemoryFormat> memory_format) {
  const MemoryFormat format = memory_format.value_or(MemoryFormat::kContiguous);
  if (IsContiguous(input.shape(), input.strides(), format)) return input;
  return CopyWithStrides(input, StridesFor(input.shape(), format));
}

Tensor TypeAs(const Tensor& input, const Tensor& other) {
  return To(input, TensorOptions::Like(other));
}

Tensor CopyInPlace(const Tensor& input, const Operand& src, bool non_blocking) {
  if (!src.is_tensor())
    return FillInPlace(input,
                       IsComplex(input.dtype()) ? src : src.scalar().RoundedTo(input.dtype()));
  const Tensor& source = src.tensor();
  // `x[i] += y` ends by assigning the slice to itself.
  const bool same_elements = &source.storage() == &input.storage() &&
                             source.offset() == input.offset() && source.dtype() == input.dtype() &&
                             source.shape() == input.shape() && source.strides() == input.strides();
  if (same_elements && !RecordsHistory({input, source})) return input;
  if (IsComplex(input.dtype())) {
    CopyInPlace(ViewAsReal(input), PairsOf(source), non_blocking);
    return input;
  }
  if (IsComplex(source.dtype())) return CopyInPlace(input, To(source, {input.dtype()}));
  const NonBlockingScope scope(non_blocking);
  return Apply(kAssign, {input, source}, {}, &input);
}

Tensor FillInPlace(const Tensor& input, const Operand& value) {
  if (value.is_tensor()) {
    Require(value.tensor().rank() == 0,
            "the value must be a number or a 0-dim tensor, but has shape ", value.tensor().shape());
    return CopyInPlace(input, value);
  }
  value.real().RequireFits(input.dtype());
  if (IsComplex(input.dtype())) {
    FillInPlace(Real(input), value.real());
    FillInPlace(Imag(input), value.imaginary());
    return input;
  }
  return Apply(kFill, {input}, Attrs(NewTensorAttrs{.value = value.scalar()}), &input);
}

Tensor ZeroInPlace(const Tensor& input) { return FillInPlace(input, 0); }

Scalar Item(const Tensor& input) {
  Require(input.numel() == 1, "a tensor with ", input.numel(),
          " elements cannot be converted to a number");
  const Device device = input.device();
  if (device == Device{} || device.is_meta() || !input.storage().is_readable())
    return Scalar::Load(input.data(), input.dtype());
  const NonBlockingScope blocking(false);
  return Item(Gathered(input.Detached()));
}

}  // namespace oneflow::ops
