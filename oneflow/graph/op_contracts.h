#pragma once

#include "oneflow/graph/job.h"

namespace oneflow::graph {

// An op's inference and kernel trust what its public function has checked. A loaded node has passed
// through no such function, so this raises unless its inputs and attributes are ones that it could.
void RequireContract(const Node& node);
bool HasContract(const OpExpr& op);

}  // namespace oneflow::graph
