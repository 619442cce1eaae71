#include "oneflow/graph/passes/passes.h"

namespace oneflow::graph {

void Optimize(Job& job) {
  for (const auto pass : {UploadScalars, Functionalize, MergeDuplicates, Prune, Recompute,
                          FoldBatchNorm, FuseEpilogues, Renormalize, HoistInvariants, FusePointwise,
                          RestoreInPlace, AssignLayouts}) {
    pass(job);
  }
}

}  // namespace oneflow::graph
