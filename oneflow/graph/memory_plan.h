#pragma once

#include "oneflow/graph/job.h"

namespace oneflow::graph {

// A call supplies one address for each region: these two, then one for each input, output, state
// and constant, in that order.
inline constexpr int32_t kArena = 0;  // Scratch, for the length of the call.
inline constexpr int32_t kCache = 1;  // What the prologue keeps from call to call.
inline constexpr int32_t kFirstInput = 2;

struct Placement {
  int32_t region = kArena;
  int64_t offset = 0;
};

struct MemoryPlan {
  std::vector<Placement> places;  // Of each value.
  int64_t arena_bytes = 0;
  int64_t cache_bytes = 0;
};

// Values share memory unless they are alive together. The job must have passed RestoreInPlace.
MemoryPlan PlanMemory(const Job& job);

}  // namespace oneflow::graph
