#pragma once

#include <set>
#include <vector>

#include "oneflow/device/placement.h"

// Note [Pipelines]: a step is cut where its backward pass begins, and a rank runs the first part of
// `lead` further micro-batches before the second part of each: one forward, one backward. Sends
// never wait, so no schedule can deadlock as long as ranks that share a collective have one lead,
// forward messages go to ranks with no greater lead, and backward ones to ranks with no smaller.
// The leads follow from the messages that the trace has seen, so stages need be neither named nor
// in a line.
namespace oneflow::graph {

class StageOrder {
 public:
  // The ranks of each placement work as one, and those of `earlier` should run ahead.
  void Add(const Placement& earlier, const Placement& later);

  bool empty() const { return edges_.empty(); }
  // For each rank of the job, the longest chain of stages after its own.
  std::vector<int64_t> Leads(int64_t world_size) const;

 private:
  std::set<std::pair<const Placement*, const Placement*>> edges_;
};

}  // namespace oneflow::graph
