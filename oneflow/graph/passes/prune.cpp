#include <ranges>

#include "oneflow/graph/passes/passes.h"

namespace oneflow::graph {

void Prune(Job& job) {
  const std::vector<ValueFacts> facts = Analyze(job);
  std::vector<bool> live(job.values.size());
  const auto keep = [&](ValueId value) { live[value] = true; };
  ForEachResult(job, keep);
  for (Node& node : job.nodes | std::views::reverse) {
    // A random node stays, so that later ones draw what they would in eager mode.
    bool needed = node.is_effect();
    ForEachDefined(node, [&](ValueId value) {
      const Source source = job.values[facts[value].root].source;
      needed |= live[value] || source == Source::kInput || source == Source::kState;
    });
    if (needed) {
      ForEachRead(node, keep);
    } else {
      node.op = nullptr;
    }
  }
  std::erase_if(job.nodes, [](const Node& node) { return !node.op; });
}

}  // namespace oneflow::graph
