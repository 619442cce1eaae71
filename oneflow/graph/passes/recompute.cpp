#include <algorithm>

#include "oneflow/graph/passes/passes.h"

namespace oneflow::graph {
namespace {

// An output this many times smaller than its node's first, like a mean, is not worth dropping.
constexpr int64_t kSideOutputRatio = 64;
constexpr size_t kFirstRunningStatistic = 3;

class Recomputation {
 public:
  explicit Recomputation(Job& job)
      : job_(job),
        facts_(Analyze(job)),
        dropped_(job.values.size()),
        again_(job.values.size(), kNoValue),
        repeated_(job.nodes.size()) {}

  void Run() {
    ChooseDropped();
    std::vector<Node> traced = std::exchange(job_.nodes, {});
    for (Node& node : traced) {
      if (node.origin.backward) {
        RepeatProducers(traced, node);
        ForEachRead(node, [&](ValueId& value) { Redirect(value); });
      }
      job_.nodes.push_back(node.origin.segment != 0 ? node : std::move(node));
    }
  }

 private:
  // What leaves its stretch in the forward pass stays, and so does what cannot be made twice.
  void ChooseDropped() {
    std::vector<bool> leaves(job_.values.size());
    ForEachResult(job_, [&](ValueId value) { leaves[value] = true; });
    for (const Node& node : job_.nodes) {
      if (node.origin.backward) continue;
      ForEachRead(node, [&](ValueId value) {
        const NodeId maker = facts_[value].producer;
        if (maker != kNoNode && job_.nodes[maker].origin.segment != node.origin.segment)
          leaves[value] = true;
      });
    }
    for (const Node& node : job_.nodes) {
      if (node.origin.segment == 0 || node.origin.backward || node.is_effect() ||
          node.outputs.empty())
        continue;
      const bool repeatable =
          node.is("batch_norm") || std::ranges::all_of(node.updates, [&](const Update& update) {
            return dropped_[update.before];
          });
      const int64_t first = job_.values[node.outputs[0].value].nbytes;
      for (const Operand& output : node.outputs) {
        dropped_[output.value] = repeatable && !leaves[output.value] &&
                                 job_.values[output.value].nbytes >= first / kSideOutputRatio;
      }
    }
  }

  void Redirect(ValueId& value) const {
    if (dropped_[value]) value = again_[value];
  }

  void RepeatProducers(const std::vector<Node>& traced, const Node& reader) {
    std::vector<NodeId> wanted;
    const auto want = [&](ValueId value) {
      const NodeId maker = facts_[value].producer;
      if (!dropped_[value] || repeated_[maker]) return;
      repeated_[maker] = true;
      wanted.push_back(maker);
    };
    ForEachRead(reader, want);
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows as it is walked.
    for (size_t i = 0; i < wanted.size(); ++i) ForEachRead(traced[wanted[i]], want);
    std::ranges::sort(wanted);
    for (const NodeId id : wanted) Repeat(traced[id], reader.origin.section);
  }

  void Repeat(Node node, Section section) {
    if (node.is("batch_norm") && !node.updates.empty()) {
      // The running statistics have had this batch already.
      node.updates.clear();
      std::fill(node.inputs.begin() + kFirstRunningStatistic, node.inputs.end(), Operand{});
    }
    const bool has_dest = node.has_dest();
    ForEachRead(node, [&](ValueId& value) { Redirect(value); });
    for (Operand& output : node.outputs) {
      const Value like = job_.values[output.value];
      output.value = again_[output.value] = job_.AddValue(Source::kNode, like.device, like.nbytes);
    }
    if (has_dest) node.updates[0].after = node.outputs[0].value;
    node.origin.section = section;
    node.origin.backward = true;
    job_.nodes.push_back(std::move(node));
  }

  Job& job_;
  std::vector<ValueFacts> facts_;
  std::vector<bool> dropped_;
  std::vector<ValueId> again_;
  std::vector<bool> repeated_;
};

}  // namespace

void Recompute(Job& job) {
  if (std::ranges::all_of(job.nodes, [](const Node& node) { return node.origin.segment == 0; }))
    return;
  Recomputation(job).Run();
}

}  // namespace oneflow::graph
