#pragma once

#include "oneflow/graph/job.h"

namespace oneflow::graph {

// Raises unless the job has the form that tracing gives it: each value defined once and before its
// readers, no version read after the next, and each operand within its value.
void ValidateStructure(const Job& job);

// Raises unless each node is a call that its op could have made, with the outputs that it would
// have had. The structure must be valid.
void ValidateOps(const Job& job);

}  // namespace oneflow::graph
