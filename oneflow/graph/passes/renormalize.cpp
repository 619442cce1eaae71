#include <algorithm>

#include "oneflow/graph/passes/passes.h"

// A batch norm's backward step keeps its input and statistics, from which one pass over memory
// gives the output again. The pass costs about what it saves: the backward steps that follow find
// both in cache, and the forward pass reuses the same few buffers.
namespace oneflow::graph {
namespace {

const OpExpr kNormAgain{.name = "batch_norm_again"};

// Smaller outputs stay in cache in any case.
constexpr int64_t kLeastBytes = 1 << 20;

enum Slot : uint8_t { kImages, kMean = 3, kInvStd, kAddend };

}  // namespace

void Renormalize(Job& job) {
  const auto is_norm = [](const Node& node) {
    return node.is("batch_norm_fused") && !node.origin.backward;
  };
  if (std::ranges::none_of(job.nodes, is_norm)) return;
  const std::vector<ValueFacts> facts = Analyze(job);
  std::vector<NodeId> last_forward(job.values.size(), kNoNode);
  for (NodeId id = 0; const Node& node : job.nodes) {
    if (!node.origin.backward) ForEachRead(node, [&](ValueId value) { last_forward[value] = id; });
    ++id;
  }
  const auto is_kept = [&](ValueId value, NodeId until) {
    return facts[value].last_reader >= until && !facts[value].is_updated;
  };

  // For each output that is dropped, the node that makes it again, until that has been placed.
  std::vector<std::optional<Node>> again(job.values.size());
  for (const Node& node : job.nodes) {
    if (!is_norm(node) || node.inputs[kAddend].present() ||
        !(*kNormAgain.kernels)[static_cast<int>(node.device.type)].run)
      continue;
    const ValueId output = node.outputs[0].value;
    const ValueFacts& made = facts[output];
    if (job.values[output].nbytes < kLeastBytes || made.is_result || made.is_updated ||
        made.last_reader == last_forward[output] ||
        !is_kept(node.inputs[kImages].value, made.last_reader) ||
        !is_kept(node.outputs[1].value, made.last_reader) ||
        !is_kept(node.outputs[2].value, made.last_reader)) {
      continue;
    }
    Node& repeat = again[output].emplace(Node{
        &kNormAgain, node.attrs, node.device, node.inputs, {job.AddResult(node.outputs[0].meta)}});
    repeat.inputs[kMean] = node.outputs[1];
    repeat.inputs[kInvStd] = node.outputs[2];
    repeat.origin = node.origin;
    repeat.origin.backward = true;
  }

  std::vector<ValueId> names(again.size(), kNoValue);
  for (NodeId id = 0; Node & node : std::exchange(job.nodes, {})) {
    ForEachRead(node, [&](ValueId& value) {
      std::optional<Node>& repeat = again[value];
      if (repeat && id > last_forward[value]) {
        names[value] = repeat->outputs[0].value;
        repeat->origin.section = node.origin.section;
        job.nodes.push_back(std::move(*repeat));
        repeat.reset();
      }
      if (names[value] != kNoValue) value = names[value];
    });
    job.nodes.push_back(std::move(node));
    ++id;
  }
}

}  // namespace oneflow::graph
