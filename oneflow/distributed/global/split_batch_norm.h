#pragma once

#include "oneflow/dispatch/interpreter.h"

namespace oneflow::global {

// If the call is a batch norm in training, or its gradient, whose samples are spread over several
// ranks: computes it in ordinary ops, which sum only the statistics across ranks, and returns true.
bool RunSplitBatchNorm(const OpCall& call, TensorList& outputs);

}  // namespace oneflow::global
