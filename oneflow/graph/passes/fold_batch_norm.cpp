#include <algorithm>

#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/graph/passes/passes.h"
#include "oneflow/graph/recorder.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::graph {
namespace {

enum NormInput : uint8_t { kImages, kScale, kShift, kMean, kVariance };
enum ConvInput : uint8_t { kWeight = 1, kBias };

// The convolution that `norm` can be folded into, or kNoNode.
NodeId FoldTarget(const Job& job, const Node& norm, const std::vector<ValueFacts>& facts,
                  const std::vector<bool>& invariant) {
  if (!norm.is("batch_norm") || norm.attrs.As<BatchNormAttrs>().training) return kNoNode;
  const ValueFacts& images = facts[norm.inputs[kImages].value];
  if (images.producer == kNoNode || images.reads != 1) return kNoNode;
  const Node& conv = job.nodes[images.producer];
  const auto fixed_after_first = [&](const Node& node) {
    return std::all_of(node.inputs.begin() + 1, node.inputs.end(), [&](const Operand& input) {
      return !input.present() || invariant[input.value];
    });
  };
  // Halves would round the scaled weights.
  const bool fits =
      conv.is("conv2d") && conv.origin.section == norm.origin.section &&
      conv.outputs[0] == norm.inputs[kImages] && conv.outputs[0].meta == norm.outputs[0].meta &&
      !IsHalf(norm.outputs[0].meta.dtype) && fixed_after_first(conv) && fixed_after_first(norm) &&
      facts[norm.outputs[1].value].reads == 0 && facts[norm.outputs[2].value].reads == 0;
  return fits ? images.producer : kNoNode;
}

// Appends the nodes that compute the new weight and bias.
void Fold(Job& job, Node& conv, const Node& norm) {
  const GradModeScope no_grad(false);
  Recorder recorder(job);
  recorder.origin = conv.origin;
  const auto of_norm = [&](NormInput input) { return recorder.TensorFor(norm.inputs[input]); };
  Tensor scale = ops::Rsqrt(ops::Add(of_norm(kVariance), norm.attrs.As<BatchNormAttrs>().eps));
  if (const Tensor given = of_norm(kScale)) scale = ops::Mul(scale, given);
  const Tensor old_bias = recorder.TensorFor(conv.inputs[kBias]);
  Tensor bias =
      ops::Mul(old_bias ? ops::Sub(old_bias, of_norm(kMean)) : ops::Neg(of_norm(kMean)), scale);
  if (const Tensor shift = of_norm(kShift)) bias = ops::Add(bias, shift);
  const Tensor weight =
      ops::Mul(recorder.TensorFor(conv.inputs[kWeight]), ops::View(scale, {-1, 1, 1, 1}));
  conv.inputs[kWeight] = recorder.OperandFor(weight);
  conv.inputs[kBias] = recorder.OperandFor(bias);
  conv.outputs[0] = norm.outputs[0];
}

}  // namespace

void FoldBatchNorm(Job& job) {
  if (std::ranges::none_of(job.nodes, [](const Node& node) { return node.is("batch_norm"); }))
    return;
  const std::vector<ValueFacts> facts = Analyze(job);
  const std::vector<bool> invariant = FindInvariants(job, facts);
  std::vector<std::optional<Node>> convs(job.nodes.size());
  std::vector<bool> folded(job.nodes.size());
  for (size_t id = 0; id < job.nodes.size(); ++id) {
    const NodeId conv = FoldTarget(job, job.nodes[id], facts, invariant);
    if (conv == kNoNode) continue;
    convs[id] = job.nodes[conv];
    folded[conv] = true;
  }
  // The convolution takes the norm's place, where the operands of both exist.
  std::vector<Node> traced = std::exchange(job.nodes, {});
  for (size_t id = 0; id < traced.size(); ++id) {
    if (std::optional<Node>& conv = convs[id]) {
      Fold(job, *conv, traced[id]);
      job.nodes.push_back(std::move(*conv));
    } else if (!folded[id]) {
      job.nodes.push_back(std::move(traced[id]));
    }
  }
}

}  // namespace oneflow::graph
