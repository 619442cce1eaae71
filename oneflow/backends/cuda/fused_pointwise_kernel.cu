#include "oneflow/backends/cuda/elements.cuh"
#include "oneflow/backends/cuda/launch.cuh"
#include "oneflow/backends/cuda/pointwise_source.h"
#include "oneflow/backends/cuda/runtime_module.h"
#include "oneflow/dispatch/pointwise_functors.h"

namespace oneflow::cuda {
namespace {

using pointwise::Instruction;

// A walk is copied with each launch, so the usual group gets a small one.
constexpr int kFewOperands = 8;
constexpr int kMostOperands = pointwise::kMaxProgramInputs + pointwise::kMaxInstructions;

struct Program : KernelPlan {
  virtual void Run(const KernelCall& call) const = 0;
};

// One instruction needs no compiler.
class SingleStep final : public Program {
 public:
  explicit SingleStep(const Instruction& step)
      : sources_(step.sources),
        attrs_(step.attrs),
        kernel_(
            KernelsFor(pointwise::VariantName(pointwise::AllFunctors::kSpecs[step.functor],
                                              step.variant))[static_cast<int>(DeviceType::kCuda)]) {
  }

  void Run(const KernelCall& call) const override {
    std::array<TensorArg, pointwise::kNumSlots> slots;
    for (size_t slot = 0; slot < slots.size(); ++slot) {
      if (sources_[slot] != Instruction::kNone) slots[slot] = call.in[sources_[slot]];
    }
    kernel_.run({call.stream, slots, call.out, attrs_, kernel_.data});
  }

 private:
  std::array<int64_t, pointwise::kNumSlots> sources_;
  Attrs attrs_;
  const Kernel& kernel_;
};

class CompiledProgram final : public Program {
 public:
  CompiledProgram(const KernelCall& call, std::vector<Instruction> instructions) {
    std::vector<TensorArg> strided;
    for (const auto& args : {call.out, call.in}) {
      for (const TensorArg& arg : args) strided.push_back(AsStrided(arg));
    }
    std::vector<const TensorArg*> operands;
    for (const TensorArg& arg : strided) {
      operands.push_back(&arg);
      group_.dtypes.push_back(arg.dtype);
    }
    for (const Instruction& step : instructions)
      numbers_.insert(numbers_.end(), step.attrs.scalars.begin(), step.attrs.scalars.end());
    group_.num_outputs = call.out.size();
    group_.walk_operands = operands.size() <= kFewOperands ? kFewOperands : kMostOperands;
    const Axes axes(call.out[0].shape, operands);
    if (static_cast<DType>(instructions[0].attrs.compute_dtype) == DType::kFloat32 &&
        !axes.axes.empty()) {
      for (size_t k = call.out.size(); k < operands.size(); ++k)
        group_.repeated |= static_cast<uint64_t>(axes.axes[0].strides[k] == 0) << k;
      group_.has_quads = FitsQuads(axes);
    }
    if (!group_.has_quads) group_.repeated = 0;
    group_.instructions = std::move(instructions);
    module_ = RuntimeModule::For(CudaStream::Of(call.stream).context(), SourceOf(group_));
    walked_ = module_->Find("Walked");
    if (group_.has_quads) quads_ = module_->Find("Quads");
  }

  void Run(const KernelCall& call) const override {
    SmallVector<const TensorArg*, kFewOperands> operands;
    for (const auto& args : {call.out, call.in}) {
      for (const TensorArg& arg : args) operands.push_back(&arg);
    }
    Axes axes(call.out[0].shape, {operands.data(), operands.size()});
    if (quads_ && FitsQuads(axes)) {
      Axes quads = axes;
      Axes::Axis& inner = quads.axes[0];
      quads.count = axes.count / inner.size * (inner.size / kQuad);
      inner.size /= kQuad;
      for (size_t k = 0; k < operands.size(); ++k) {
        inner.strides[k] *= kQuad;
        axes.bases[k] += inner.size * inner.strides[k];
      }
      LaunchOver(call.stream, quads, quads_);
      axes.axes[0].size = axes.count -= quads.count * kQuad;
    }
    LaunchOver(call.stream, axes, walked_);
  }

 private:
  // Only a single axis may end in less than a quad.
  bool FitsQuads(const Axes& axes) const {
    if (axes.axes.empty() || axes.axes[0].size < kQuad ||
        (axes.axes.size() > 1 && axes.axes[0].size % kQuad != 0))
      return false;
    for (size_t k = 0; k < group_.dtypes.size(); ++k) {
      const bool repeats = Contains(group_.repeated, static_cast<int64_t>(k));
      const int64_t size = SizeOf(group_.dtypes[k]);
      if (axes.axes[0].strides[k] != (repeats ? 0 : size)) return false;
      if (repeats) continue;
      const auto keeps_alignment = [&](const Axes::Axis& axis) {
        return axis.strides[k] % (kQuad * size) == 0;
      };
      if (!MovesInQuads(axes.bases[k], group_.dtypes[k]) ||
          !std::all_of(axes.axes.begin() + 1, axes.axes.end(), keeps_alignment))
        return false;
    }
    return true;
  }

  void LaunchOver(Stream& stream, const Axes& axes, const void* kernel) const {
    const auto launch = [&](auto walk) {
      const Grid grid = Grid::For(stream, walk.count);
      void* arguments[] = {&walk, const_cast<int64_t*>(numbers_.data())};
      CudaStream::Of(stream).LaunchKernel(kernel, grid.blocks, grid.threads, arguments, 0);
    };
    group_.walk_operands == kFewOperands ? ForEachWalk<kFewOperands>(axes, launch)
                                         : ForEachWalk<kMostOperands>(axes, launch);
  }

  FusedGroup group_{};
  std::vector<int64_t> numbers_;
  std::shared_ptr<const RuntimeModule> module_;
  const void* walked_ = nullptr;
  const void* quads_ = nullptr;
};

std::unique_ptr<KernelPlan> Prepare(const KernelCall& call) {
  std::vector<Instruction> instructions = pointwise::DecodeProgram(call.attrs);
  if (instructions.size() == 1) return std::make_unique<SingleStep>(instructions[0]);
  return std::make_unique<CompiledProgram>(call, std::move(instructions));
}

void RunProgram(const KernelCall& call) { static_cast<const Program*>(call.plan)->Run(call); }

const CudaKernel kFusedPointwise("fused_pointwise", Kernel{.run = RunProgram,
                                                           .packed = PackedUse::kPropagates,
                                                           .overwrites = ~0U,
                                                           .prepare = Prepare});

}  // namespace
}  // namespace oneflow::cuda
