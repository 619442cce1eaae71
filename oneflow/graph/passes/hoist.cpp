#include <algorithm>
#include <numeric>
#include <ranges>

#include "oneflow/graph/passes/passes.h"

namespace oneflow::graph {
namespace {

// Above this, filling memory on each call is better than keeping it filled.
constexpr int64_t kLargestKeptFill = 16384;

// Sets of values, as trees.
class Components {
 public:
  explicit Components(size_t count) : parents_(count) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  ValueId Of(ValueId value) {
    while (parents_[value] != value) value = parents_[value] = parents_[parents_[value]];
    return value;
  }
  void Join(ValueId a, ValueId b) { parents_[Of(a)] = Of(b); }

 private:
  std::vector<ValueId> parents_;
};

}  // namespace

std::vector<bool> FindInvariants(const Job& job, const std::vector<ValueFacts>& facts) {
  std::vector<bool> invariant(job.values.size());
  for (const Constant& constant : job.constants) invariant[constant.value] = true;
  for (const State& state : job.states)
    invariant[state.tensor.value] = !facts[state.tensor.value].is_updated;
  for (const Node& node : job.nodes) {
    bool holds = node.updates.empty() && !node.is_effect();
    ForEachRead(node, [&](ValueId value) { holds = holds && invariant[value]; });
    ForEachDefined(
        node, [&](ValueId value) { holds &= !facts[value].is_updated && !facts[value].is_result; });
    ForEachDefined(node, [&](ValueId value) { invariant[value] = holds; });
  }
  return invariant;
}

void HoistInvariants(Job& job) {
  const std::vector<ValueFacts> facts = Analyze(job);
  const std::vector<bool> invariant = FindInvariants(job, facts);
  std::vector<bool> read_in_prologue(job.values.size());
  Components components(job.values.size());
  bool any = false;
  for (Node& node : job.nodes | std::views::reverse) {
    if (node.outputs.empty() || !invariant[node.outputs[0].value]) continue;
    const ValueId first = node.outputs[0].value;
    bool is_fill = true;
    ForEachRead(node, [&](ValueId) { is_fill = false; });
    if (is_fill && !read_in_prologue[first] && job.values[first].nbytes > kLargestKeptFill)
      continue;
    any = true;
    node.origin.section = Section::kPrologue;
    ForEachDefined(node, [&](ValueId value) { components.Join(value, first); });
    ForEachRead(node, [&](ValueId value) {
      read_in_prologue[value] = true;
      if (facts[value].producer != kNoNode) components.Join(value, first);
    });
  }
  if (!any) return;
  // A change of one weight then repeats only the work that depends on it.
  std::vector<Node> prologue;
  for (Node& node : job.nodes) {
    if (node.origin.section != Section::kPrologue) continue;
    node.origin.segment = components.Of(node.outputs[0].value);
    prologue.push_back(std::move(node));
  }
  std::erase_if(job.nodes,
                [](const Node& node) { return node.origin.section == Section::kPrologue; });
  std::ranges::stable_sort(prologue, {}, [](const Node& node) { return node.origin.segment; });
  job.nodes.insert(job.nodes.begin(), std::make_move_iterator(prologue.begin()),
                   std::make_move_iterator(prologue.end()));
}

}  // namespace oneflow::graph
