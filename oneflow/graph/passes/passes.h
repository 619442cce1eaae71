#pragma once

#include "oneflow/graph/job.h"

// Each pass keeps what the job computes, and takes time linear in its size, or nearly.
namespace oneflow::graph {

// Runs them all, in this order. The result holds for the current thread count and packing mode.
void Optimize(Job& job);

// Copies the 0-dim CPU operands of an accelerator's nodes to it, so that they read no host memory.
void UploadScalars(Job& job);
// Makes a write to the whole of one of the job's own values define an unrelated value.
void Functionalize(Job& job);
// Drops copies that change nothing, and calls that repeat an earlier one.
void MergeDuplicates(Job& job);
// Drops the nodes that nothing depends on.
void Prune(Job& job);
// Makes backward nodes compute again what they read from a checkpointed stretch.
void Recompute(Job& job);
// Moves a batch norm with fixed statistics into the weights of the convolution before it.
void FoldBatchNorm(Job& job);
// Lets a convolution or batch norm do the addition and ReLU that follow it, and packs fixed
// weights.
void FuseEpilogues(Job& job);
// Drops a large rectified batch norm's output after the forward pass, and makes it again for
// backward.
void Renormalize(Job& job);
// Moves what depends only on constants and unwritten state to the prologue.
void HoistInvariants(Job& job);
// Joins pointwise nodes into programs that pass over memory once.
void FusePointwise(Job& job);
// Adds the copies that let every update write in place. See Note [Values and versions].
void RestoreInPlace(Job& job);
// Chooses the values that are stored in channel blocks.
void AssignLayouts(Job& job);

// The values that stay the same for as long as no state is written from outside.
std::vector<bool> FindInvariants(const Job& job, const std::vector<ValueFacts>& facts);

}  // namespace oneflow::graph
