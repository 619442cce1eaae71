#include "oneflow/ops/global.h"

#include "oneflow/dispatch/interpreter.h"
#include "oneflow/ops/copy.h"
#include "oneflow/tensor/shard.h"

namespace oneflow::ops {
namespace {

// Whether the tensor has this layout, and will keep it.
bool Holds(const Tensor& tensor, const NdSbp& sbp) {
  const Shard& shard = ShardOf(tensor);
  const Window window = WindowOf(tensor, shard, shard.sbp);
  return window.sbp == sbp && window.storage_sbp == shard.sbp && !shard.fill &&
         !(shard.traced() && shard.traced()->provisional);
}

Tensor Spread(const Tensor& input, const Tensor& like, bool keeps_partial) {
  const Device device = input.device();
  if (!device.is_global() || device != like.device()) return input;
  const NdSbp sbp = keeps_partial ? SbpOf(like) : WithoutPartial(SbpOf(like));
  const Shard::Traced* traced = ShardOf(like).traced();
  if (Holds(input, sbp) && !(traced && traced->provisional)) return input;
  return Apply(kToGlobal, {input, like.Detached()},
               Attrs(ToGlobalAttrs{device, device, keeps_partial}, sbp, NdSbp{}));
}

}  // namespace

const OpExpr kToGlobal{
    .name = "to_global",
    .infer =
        [](InferContext& context) {
          const Tensor& input = context.inputs[0];
          context.device = context.attrs.As<ToGlobalAttrs>().device;
          RequireReadable(input, context.device);
          context.Output(input.shape(), StridesLike(input), input.dtype());
        },
    .grad =
        [](GradContext& context) {
          const NdSbp sbp = context.attrs().List(1);
          const Device source = context.attrs().As<ToGlobalAttrs>().source;
          context.Set(0, sbp.empty() ? context.grad() : ToGlobal(context.grad(), source, sbp));
        },
    .kernels = nullptr,
};

Tensor ToGlobal(const Tensor& input, Device device, const NdSbp& sbp, const NdSbp& grad_sbp,
                bool copy) {
  RequireValid(sbp, PlacementOf(device), input.shape());
  const Placement& source = PlacementOf(input.device());
  if (!grad_sbp.empty()) RequireValid(grad_sbp, source, input.shape());
  const bool stays = device == input.device();
  const bool sets_gradient = !grad_sbp.empty() && RecordsHistory({input});
  if (stays && !copy && !sets_gradient && Holds(input, sbp)) return input;
  // On one placement the gradient is best left as it comes, until something needs it otherwise.
  const NdSbp back = stays || !grad_sbp.empty() ? grad_sbp : WithoutPartial(SbpOf(input));
  return Apply(kToGlobal, {input}, Attrs(ToGlobalAttrs{input.device(), device}, sbp, back));
}

Tensor SpreadLike(const Tensor& input, const Tensor& like) { return Spread(input, like, false); }

Tensor SpreadForLeaf(const Tensor& grad, const Tensor& leaf) {
  const Shard::Traced* traced = ShardOf(leaf).traced();
  return traced && traced->keeps_grad ? grad : Spread(grad, leaf, true);
}

}  // namespace oneflow::ops
