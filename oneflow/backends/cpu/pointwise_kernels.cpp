#include <cstring>

#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/backends/cpu/pointwise_slots.h"
#include "oneflow/backends/cpu/staging.h"
#include "oneflow/dispatch/pointwise_functors.h"

namespace oneflow::cpu {
namespace {

using pointwise::kNumSlots;

// One pointwise call. Operands that do not change from element to element become constant slots;
// the others are "streams".
class PointwiseRun {
 public:
  explicit PointwiseRun(const KernelCall& call) : out_(call.out[0]) {
    const auto attrs = call.attrs.As<pointwise::PointwiseAttrs>();
    compute_ = static_cast<DType>(attrs.compute_dtype);
    loop_ = (*static_cast<const PointwiseLoopSet*>(call.kernel_data))[ComputeIndex(compute_)];
    for (int slot = 0; slot < kNumSlots; ++slot) {
      const TensorArg* in =
          slot < std::ssize(call.in) && call.in[slot].present ? &call.in[slot] : nullptr;
      if (in && (in->rank() > 0 || out_.rank() == 0)) {
        stream_slots_.push_back(slot);
        streams_.push_back(in);
      } else if (in) {
        int64_t element = 0;
        Scalar::Load(in->data, in->dtype).Store(&element, compute_);
        SetConstant(slot, element);
      } else {
        SetConstant(slot, slot < pointwise::kMaxOperands ? attrs.scalars[slot] : 0);
      }
    }
    // A result that is written to a wider tensor must first be rounded, or wrapped, to its own
    // type.
    const auto result = static_cast<DType>(attrs.result_dtype);
    if (result != out_.dtype && result != compute_ && result != DType::kBool) narrow_to_ = result;
  }

  void Run() const { IsFlat() ? RunFlat() : RunTiled(); }

 private:
  void SetConstant(int slot, int64_t element) {
    constants_[slot].fill(RepeatedToWord(element, compute_));
    slots_.data[slot] = reinterpret_cast<const std::byte*>(constants_[slot].data());
    slots_.constant |= 1U << slot;
  }

  // Whether the loop can run over all operands' memory as it lies.
  bool IsFlat() const {
    for (const TensorArg* in : streams_) {
      if (in->dtype != compute_ || in->block != out_.block || in->shape != out_.shape ||
          !SameLayout(out_.shape, in->strides, out_.strides)) {
        return false;
      }
    }
    return out_.dtype == compute_ && !narrow_to_ && IsDense(out_.shape, out_.strides);
  }

  void RunFlat() const {
    ParallelFor(out_.numel(), kGrainElements, [&](int64_t begin, int64_t end) {
      const int64_t offset = begin * SizeOf(compute_);
      PointwiseSlots slots = slots_;
      for (size_t i = 0; i < streams_.size(); ++i)
        slots.data[stream_slots_[i]] = streams_[i]->data + offset;
      loop_(out_.data + offset, slots, end - begin);
    });
  }

  void RunTiled() const {
    SmallVector<const TensorArg*, kNumSlots + 1> operands{&out_};
    operands.append(streams_.begin(), streams_.end());
    LoopNest(out_.shape, operands)
        .VisitInParallel([&](std::span<const Tile> tiles, int64_t rows, int64_t columns) {
          RunTile(tiles, rows, columns);
        });
  }

  void RunTile(std::span<const Tile> tiles, int64_t rows, int64_t columns) const {
    const CastLoops& casts = ActiveCastLoops();
    std::array<TileBuffer, kNumSlots + 1> buffers;
    PointwiseSlots slots = slots_;
    for (size_t i = 0; i < streams_.size(); ++i) {
      const int slot = stream_slots_[i];
      const LoadedTile loaded =
          LoadTile(tiles[1 + i], streams_[i]->dtype, compute_, rows, columns, buffers[slot]);
      slots.data[slot] = loaded.data;
      slots.constant |= static_cast<unsigned>(loaded.constant) << slot;
    }
    if (out_.dtype == compute_ && IsDenseTile(tiles[0], compute_, rows, columns) && !narrow_to_) {
      loop_(tiles[0].data, slots, rows * columns);
      return;
    }
    Tile result = buffers[kNumSlots].AsTile(compute_, columns);
    loop_(result.data, slots, rows * columns);
    if (narrow_to_) {
      const Tile narrowed = buffers[0].AsTile(*narrow_to_, columns);
      casts.Between(compute_, *narrow_to_)(narrowed, result, rows, columns);
      result = narrowed;
    }
    casts.Between(narrow_to_.value_or(compute_), out_.dtype)(tiles[0], result, rows, columns);
  }

  const TensorArg& out_;
  DType compute_;
  std::optional<DType> narrow_to_;
  PointwiseLoop loop_;
  SmallVector<const TensorArg*, kNumSlots> streams_;
  SmallVector<int, kNumSlots> stream_slots_;
  PointwiseSlots slots_{};
  alignas(kVectorBytes)
      std::array<std::array<uint64_t, kVectorBytes / sizeof(uint64_t)>, kNumSlots> constants_;
};

[[maybe_unused]] const bool kRegistered = [] {
  const auto* functor = ActivePointwiseLoops().functors;
  for (const pointwise::Spec& spec : pointwise::AllFunctors::kSpecs) {
    for (int variant = 0; variant < pointwise::kNumVariants; ++variant) {
      if (variant > 0 && !spec.HasGradKernel(variant - 1)) continue;
      const CpuKernel registration(pointwise::VariantName(spec, variant),
                                   {.run = [](const KernelCall& call) { PointwiseRun(call).Run(); },
                                    .packed = PackedUse::kPropagates,
                                    .data = &(*functor)[variant],
                                    .overwrites = ~0U});
    }
    ++functor;
  }
  return true;
}();

}  // namespace
}  // namespace oneflow::cpu
