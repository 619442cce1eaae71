#include <list>

#include "oneflow/backends/cuda/pointwise.cuh"

namespace oneflow::cuda {
namespace {

void RunPointwise(const KernelCall& call) {
  const auto& kernels = *static_cast<const PointwiseKernels*>(call.kernel_data);
  const auto attrs = call.attrs.As<pointwise::PointwiseAttrs>();
  const auto compute = static_cast<DType>(attrs.compute_dtype);
  const TensorArg& out = call.out[0];
  PointwiseOperands operands{.result = static_cast<DType>(attrs.result_dtype),
                             .out = out.dtype,
                             .faults = FaultsOf(call.stream)};
  std::ranges::copy(attrs.scalars, operands.numbers);
  static const TensorArg kNoTensor;
  SmallVector<const TensorArg*, 1 + kNumSlots> args{&out};
  for (size_t slot = 0; slot < call.in.size(); ++slot) {
    const TensorArg& in = call.in[slot];
    const bool on_device = in.present && !in.device.is_cpu();
    if (in.present && !on_device)
      Scalar::Load(in.data, in.dtype).Store(&operands.numbers[slot], compute);
    args.push_back(on_device ? &in : &kNoTensor);
    operands.dtypes[slot] = in.dtype;
    operands.tensors |= static_cast<unsigned>(on_device) << slot;
  }

  Axes axes(out.shape, args);
  const auto in_quads = [&](size_t k) {
    return axes.IsFlat(k, args[k]->dtype) && MovesInQuads(args[k]->data, args[k]->dtype);
  };
  bool quads = compute == DType::kFloat32 && axes.count >= kQuad && in_quads(0) &&
               (operands.result == out.dtype || !IsHalf(operands.result));
  for (size_t slot = 0; quads && slot < call.in.size(); ++slot) {
    if (!args[1 + slot]->present) continue;
    operands.uniform |= static_cast<unsigned>(axes.IsUniform(1 + slot)) << slot;
    quads = axes.IsUniform(1 + slot) || in_quads(1 + slot);
  }
  if (quads) {
    PointwiseWalk walk{.count = axes.count / kQuad * kQuad};
    for (size_t k = 0; k < args.size(); ++k) {
      walk.bases[k] = args[k]->as<char>();
      axes.bases[k] += walk.count * axes.axes[0].strides[k];
    }
    Launch(call.stream, Grid::For(call.stream, walk.count / kQuad), kernels.quads, walk, operands);
    axes.axes[0].size = axes.count -= walk.count;
  }
  ForEachWalk<1 + kNumSlots>(axes, [&](const PointwiseWalk& walk) {
    Launch(call.stream, Grid::For(call.stream, walk.count), kernels.walked[ComputeIndex(compute)],
           walk, operands);
  });
}

}  // namespace

void RegisterPointwise(size_t functor, int variant, const PointwiseKernels& kernels) {
  static auto* const tables = new std::list<PointwiseKernels>;
  static auto* const registrations = new std::list<CudaKernel>;
  registrations->emplace_back(
      pointwise::VariantName(pointwise::AllFunctors::kSpecs[functor], variant),
      Kernel{RunPointwise, PackedUse::kPropagates, &tables->emplace_back(kernels), ~0U},
      CudaKernel::Foreign::kPassed);
}

}  // namespace oneflow::cuda
