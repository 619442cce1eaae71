#pragma once

#include <vector>

#include "oneflow/dispatch/op_expr.h"

namespace oneflow {

// Every op that FindOp finds, sorted by name.
std::vector<const OpExpr*> AllOps();

}  // namespace oneflow
