#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "oneflow/graph/passes/passes.h"

namespace oneflow::graph {
namespace {

// Above this, filling memory again is better than keeping it filled.
constexpr int64_t kLargestSharedSource = 16384;

// Calls on different sides of a checkpoint stay apart, as sharing would keep their result alive.
auto PlaceOf(const Node& node) {
  return std::tuple(node.origin.section, node.origin.backward, node.origin.segment);
}

struct SameCall {
  size_t operator()(const Node* node) const {
    size_t hash = std::hash<const OpExpr*>()(node->op);
    const auto mix = [&](int64_t word) {
      hash = (hash ^ word) * 0x9E3779B97F4A7C15U + (hash >> 29);
    };
    std::ranges::for_each(node->attrs.words(), mix);
    for (const Operand& input : node->inputs) {
      mix(input.value);
      mix(input.offset);
      std::ranges::for_each(input.meta.shape, mix);
    }
    mix(node->origin.segment);
    return hash;
  }
  bool operator()(const Node* a, const Node* b) const {
    return a->op == b->op && a->attrs == b->attrs && a->inputs == b->inputs &&
           PlaceOf(*a) == PlaceOf(*b) &&
           std::ranges::equal(a->outputs, b->outputs, {}, &Operand::meta, &Operand::meta);
  }
};

class Merger {
 public:
  explicit Merger(Job& job) : job_(job), facts_(Analyze(job)), names_(job.values.size()) {
    std::iota(names_.begin(), names_.end(), 0);
    calls_.reserve(job.nodes.size());
  }

  // Leaves the nodes that it makes redundant to Prune.
  void Run() {
    const auto rename = [&](ValueId& value) { value = names_[value]; };
    for (Node& node : job_.nodes) {
      ForEachRead(node, rename);
      const bool pure = node.updates.empty() && !node.is_effect() &&
                        std::ranges::none_of(node.outputs, [&](const Operand& output) {
                          return facts_[output.value].is_updated;
                        });
      if (pure && !ForwardCopy(node)) ShareCall(node);
    }
    ForEachResult(job_, rename);
  }

 private:
  bool ForwardCopy(const Node& node) {
    if (!node.is("copy") && !node.is("assign")) return false;
    const Operand& from = node.inputs.back();
    const Operand& to = node.outputs[0];
    ValueFacts& source = facts_[from.value];
    if (source.is_updated || from.meta.dtype != to.meta.dtype || from.meta.shape != to.meta.shape ||
        from.meta.device != to.meta.device || !job_.IsWhole(from) || !job_.IsWhole(to) ||
        !SameLayout(to.meta.shape, from.meta.strides, to.meta.strides)) {
      return false;
    }
    // An input may be the very weight that the update overwrites.
    const NodeId last_reader = facts_[to.value].last_reader;
    if (job_.values[from.value].source == Source::kInput && last_reader != kNoNode &&
        last_reader < std::ssize(job_.nodes) &&
        job_.nodes[last_reader].origin.section > Section::kStep) {
      return false;
    }
    if (facts_[to.value].is_result) {
      // A result needs memory of its own, which is new for each micro-batch.
      const NodeId maker = facts_[source.root].producer;
      if (source.is_result || maker == kNoNode ||
          job_.nodes[maker].origin.section != node.origin.section)
        return false;
      source.is_result = true;
    }
    names_[to.value] = from.value;
    return true;
  }

  void ShareCall(const Node& node) {
    if (facts_[node.outputs[0].value].is_result) return;
    if (node.inputs.empty() && job_.values[node.outputs[0].value].nbytes > kLargestSharedSource)
      return;
    const Node* first = *calls_.insert(&node).first;
    for (size_t i = 0; i < node.outputs.size(); ++i)
      names_[node.outputs[i].value] = first->outputs[i].value;
  }

  Job& job_;
  std::vector<ValueFacts> facts_;
  std::vector<ValueId> names_;
  std::unordered_set<const Node*, SameCall, SameCall> calls_;
};

}  // namespace

void MergeDuplicates(Job& job) { Merger(job).Run(); }

}  // namespace oneflow::graph
