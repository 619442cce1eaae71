#include "oneflow/graph/stage_order.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace oneflow::graph {

void StageOrder::Add(const Placement& earlier, const Placement& later) {
  edges_.emplace(&earlier, &later);
}

std::vector<int64_t> StageOrder::Leads(int64_t world_size) const {
  // A stage is known by its lowest rank.
  std::vector<int64_t> stage(world_size);
  std::iota(stage.begin(), stage.end(), 0);
  for (const auto& [earlier, later] : edges_) {
    for (const Placement* placement : {earlier, later}) {
      for (const int64_t rank : placement->ranks) {
        const auto [kept, merged] = std::minmax({stage[rank], stage[placement->ranks[0]]});
        if (kept != merged) std::ranges::replace(stage, merged, kept);
      }
    }
  }
  std::map<int64_t, std::set<int64_t>> reached;
  for (const int64_t each : stage) reached[each] = {each};
  for (bool grew = true; std::exchange(grew, false);) {
    for (const auto& [earlier, later] : edges_) {
      for (const int64_t each : reached[stage[later->ranks[0]]])
        grew |= reached[stage[earlier->ranks[0]]].insert(each).second;
    }
  }
  // A stage reaches more than any that it comes before, and as much as any in a loop with it.
  std::vector<int64_t> order = stage;
  std::ranges::sort(order, {}, [&](int64_t each) { return reached[each].size(); });
  std::vector<int64_t> leads(world_size);
  for (const int64_t each : order) {
    for (const int64_t other : reached[each]) {
      if (!reached[other].contains(each)) leads[each] = std::max(leads[each], leads[other] + 1);
    }
  }
  for (int64_t rank = 0; rank < world_size; ++rank) leads[rank] = leads[stage[rank]];
  return leads;
}

}  // namespace oneflow::graph
