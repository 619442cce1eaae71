#pragma once

#include <cstdint>

#include "oneflow/base/function_ref.h"

namespace oneflow::cpu {

// Below this many elements, waking another thread costs more than it saves.
inline constexpr int64_t kGrainElements = 16384;

// How many items of `elements` each make a grain.
constexpr int64_t GrainFor(int64_t elements) { return kGrainElements / (elements + 1) + 1; }

// Calls `body(begin, end)` on ranges that cover [0, count), one for each thread that gets at least
// `grain` items. Inside another ParallelFor it is serial. Rethrows an exception from `body`.
void ParallelFor(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body);

// The threads that a ParallelFor started here could use.
int AvailableThreads();

// OpenMP's thread count is per thread, and other libraries share it. So it is ours only from the
// first of these calls to the second.
void ClaimThreadCount();
void RestoreThreadCount();

}  // namespace oneflow::cpu
