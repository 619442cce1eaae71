#include "oneflow/graph/node_ops.h"
#include "oneflow/graph/passes/passes.h"

namespace oneflow::graph {

void Functionalize(Job& job) {
  // For each value, the section in which its memory is made, if it is the job's own.
  std::vector<std::optional<Section>> home(job.values.size());
  for (Node& node : job.nodes) {
    const Section section = node.origin.section;
    const bool overwrites = node.is("assign") || node.is("fill");
    if (node.has_dest() && (overwrites || FindFunctor(node)) && job.IsWhole(node.outputs[0])) {
      // Memory from an earlier section carries a total from one micro-batch to the next.
      const ValueId before = node.updates[0].before;
      if (home[before] == section || job.values[before].source == Source::kConstant) {
        node.updates.clear();
        // These two read their first input only for its layout.
        if (overwrites) node.inputs[0] = {};
      }
    }
    ForEachDefined(node, [&](ValueId value) { home[value] = section; });
    for (const Update& update : node.updates) home[update.after] = home[update.before];
  }
}

}  // namespace oneflow::graph
