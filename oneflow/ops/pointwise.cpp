#include "oneflow/ops/pointwise.h"

#include <algorithm>
#include <map>

#include "oneflow/dispatch/interpreter.h"
#include "oneflow/ops/complex.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/pointwise_formulas.h"
#include "oneflow/ops/result_layout.h"

namespace oneflow::ops {

using pointwise::kGradSlot;
using pointwise::kMaxOperands;
using pointwise::kNumSlots;
using pointwise::kNumVariants;
using pointwise::kResultSlot;
using pointwise::PointwiseAttrs;

struct PointwiseOp {
  const FunctorFormulas* functor = nullptr;
  std::array<std::string, kNumVariants> names;
  SmallVector<OpExpr, kNumVariants> variants;
};

namespace {

void Infer(InferContext& context) {
  TensorMeta& result = context.outputs.emplace_back();
  result.dtype = static_cast<DType>(context.attrs.As<PointwiseAttrs>().result_dtype);
  result.device = context.device;
  for (const Tensor& input : context.inputs) {
    if (!input || input.shape() == result.shape) continue;
    result.shape =
        result.shape.empty() ? input.shape() : BroadcastShapes(result.shape, input.shape());
  }
  const int leader = static_cast<const PointwiseOp*>(context.op.family_data)->functor->spec.leader;
  if (leader == 0) {
    result.strides = ResultStrides(result.shape, context.inputs);
    return;
  }
  TensorList reordered(context.inputs.begin(), context.inputs.end());
  reordered.insert_at(0, context.inputs[leader]);
  result.strides = ResultStrides(result.shape, reordered);
}

// The slots that one operand's gradient reads, other than the numbers in the attributes.
std::array<Tensor, kNumSlots> SavedSlots(const GradContext& context, pointwise::Reads reads) {
  std::array<Tensor, kNumSlots> slots;
  for (int slot = 0; slot < kMaxOperands; ++slot) {
    if (Contains(reads, slot)) slots[slot] = context.input(slot);
  }
  if (Contains(reads, kResultSlot)) slots[kResultSlot] = context.output();
  slots[kGradSlot] = context.grad();
  return slots;
}

Tensor GradByFormula(PointwiseFormula formula, std::array<Tensor, kNumSlots> slots,
                     const PointwiseAttrs& attrs) {
  const auto compute = static_cast<DType>(attrs.compute_dtype);
  for (int slot = 0; slot < kNumSlots; ++slot) {
    if (slots[slot]) {
      slots[slot] = Cast(slots[slot], static_cast<DType>(attrs.result_dtype));
    } else if (Contains(attrs.scalar_slots, slot)) {
      // As a tensor, or arithmetic among numbers alone would fall back to the default dtype.
      slots[slot] = Full({}, Scalar::Load(&attrs.scalars[slot], compute), {compute});
    }
  }
  return formula(slots);
}

void Grad(GradContext& context) {
  const auto& op = *static_cast<const PointwiseOp*>(context.op().family_data);
  const pointwise::Spec& spec = op.functor->spec;
  const auto attrs = context.attrs().As<PointwiseAttrs>();
  int last_needed = spec.arity - 1;
  while (last_needed > 0 && !context.needs(last_needed)) --last_needed;
  for (int operand = 0; operand <= last_needed; ++operand) {
    if (!context.needs(operand)) continue;
    const pointwise::Reads reads = spec.grads[operand];
    // A predicate gets here only when it is written in place into a float tensor.
    if (reads == 0) {
      const TensorMeta& input = context.input_meta(operand);
      context.Set(operand, Zeros(input.shape, TensorOptions::Like(input)));
    } else if (reads == pointwise::kPass) {
      context.Set(operand, context.grad());
    } else if (GradEnabled()) {
      context.Set(operand,
                  GradByFormula(op.functor->grads[operand], SavedSlots(context, reads), attrs));
    } else {
      // The last reader of a gradient that nothing else holds overwrites it while it is in cache.
      const bool reuse = operand == last_needed && context.grad().IsSoleOwner() &&
                         IsDense(context.grad().shape(), context.grad().strides());
      const auto slots = SavedSlots(context, reads);
      context.Set(operand, Apply(op.variants[1 + operand], slots, context.attrs(),
                                 reuse ? &slots[kGradSlot] : nullptr));
    }
  }
}

SaveMask SavesFor(pointwise::Reads reads) {
  return (reads & (pointwise::kY - 1)) | (Contains(reads, kResultSlot) ? SaveOutput() : 0);
}

void Define(PointwiseOp& op, const FunctorFormulas& functor) {
  op.functor = &functor;
  for (int variant = 0; variant < kNumVariants; ++variant) {
    op.names[variant] = pointwise::VariantName(functor.spec, variant);
    const bool exists = variant == 0 || functor.spec.HasGradKernel(variant - 1);
    op.variants.push_back(
        {.name = op.names[variant], .infer = Infer, .family_data = &op, .kernels = nullptr});
    if (exists) op.variants.back().kernels = RegisterOp(op.names[variant], &op.variants.back());
  }
  OpExpr& value = op.variants[0];
  value.grad = Grad;
  for (int i = 0; i < kMaxOperands; ++i) value.saves[i] = SavesFor(functor.spec.grads[i]);
}

DType OperatingDType(const pointwise::Spec& spec, std::span<const Operand> operands) {
  const DType common = CommonDType(operands.first(spec.arity - spec.parameters));
  if (IsFloating(common) && HasFloats(spec.domain)) return common;
  if (IsInteger(common) && HasIntegers(spec.domain)) return common;
  if (common == DType::kBool && HasBool(spec.domain)) return common;
  Require<kNotImplementedError>(spec.domain == pointwise::kToFloat, "not defined for ", common,
                                " tensors");
  return DefaultDType();
}

}  // namespace

const PointwiseOp& FindPointwise(std::string_view name) {
  static const auto* const ops = [] {
    auto* table = new std::map<std::string_view, PointwiseOp>;
    for (const FunctorFormulas& functor : AllPointwiseFormulas()) {
      Define((*table)[functor.spec.name], functor);
    }
    return table;
  }();
  const auto found = ops->find(name);
  Require(found != ops->end(), "there is no pointwise functor named ", name);
  return found->second;
}

// Saved jobs find these ops by name, perhaps before any has been called.
[[maybe_unused]] const PointwiseOp& kAllDefined = FindPointwise("add");

DType CommonDType(std::span<const Operand> operands) {
  enum Rank : uint8_t { kNumber, kZeroDim, kDimensioned };
  std::array<std::optional<DType>, 3> by_rank;
  for (const Operand& operand : operands) {
    const bool is_tensor = operand.is_tensor();
    const DType dtype = operand.dtype();
    auto& slot = by_rank[!is_tensor                     ? kNumber
                         : operand.tensor().rank() == 0 ? kZeroDim
                                                        : kDimensioned];
    slot = slot && *slot != dtype ? PromoteTypes(*slot, dtype) : dtype;
  }
  DType result = DType::kBool;
  for (const std::optional<DType>& dtype : by_rank) {
    if (!dtype) continue;
    if (CategoryOf(*dtype) >= CategoryOf(result)) {
      result = *dtype;
    } else if (IsFloating(*dtype)) {
      result = ComplexType(*dtype);
    }
  }
  return result;
}

Tensor CallPointwise(const PointwiseOp& op, std::initializer_list<Operand> operands,
                     const Dest& dest) {
  const pointwise::Spec& spec = op.functor->spec;
  if (std::ranges::any_of(operands, IsComplex, &Operand::dtype)) [[unlikely]] {
    return ComplexPointwise(spec, operands, dest);
  }
  const DType dtype = OperatingDType(spec, operands);
  const DType compute = dtype == DType::kBool ? dtype : ComputeType(dtype);
  PointwiseAttrs attrs{static_cast<int64_t>(compute),
                       static_cast<int64_t>(spec.predicate ? DType::kBool : dtype), 0};
  // Halves compute in float32, but must compare as halves: `x == 0.1` has to hold for x = 0.1.
  const bool round_first = spec.predicate && IsHalf(dtype);
  std::array<Tensor, kMaxOperands> slots;
  for (int slot = 0; const Operand& operand : operands) {
    if (operand.is_tensor()) {
      slots[slot] = round_first ? Cast(operand.tensor(), dtype) : operand.tensor();
    } else {
      const Scalar value = round_first ? operand.scalar().RoundedTo(dtype) : operand.scalar();
      value.Store(&attrs.scalars[slot], compute);
      attrs.scalar_slots |= Bit(slot);
    }
    ++slot;
  }
  const TensorSpan inputs(slots.data(), operands.size());
  if (dest.tensor && !dest.in_place) {
    Dims shape;
    for (const Tensor& input : inputs)
      shape = input ? BroadcastShapes(shape, input.shape()) : shape;
    if (RecordsHistory(inputs) || dest.tensor->requires_grad() || dest.tensor->shape() != shape) {
      return WriteOut(*dest.tensor, Apply(op.variants[0], inputs, Attrs(attrs)), /*cast=*/true);
    }
  }
  return Apply(op.variants[0], inputs, Attrs(attrs), dest.tensor);
}

}  // namespace oneflow::ops
