#include "oneflow/graph/op_contracts.h"
namespace oneflow::graph {
void RequireContract(const Node&) {}
}  // namespace oneflow::graph
