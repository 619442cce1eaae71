#include "oneflow/graph/passes/passes.h"

namespace oneflow::graph {

void Optimize(Job& job) {
  for (const auto pass :
       {Functionalize, MergeDuplicates, Prune, Recompute, FoldBatchNorm, Prune, FuseEpilogues,
        HoistInvariants, FusePointwise, RestoreInPlace, AssignLayouts}) {
    pass(job);
  }
}

}  // namespace oneflow::graph
