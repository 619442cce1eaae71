#pragma once

#include "oneflow/autograd/node.h"
#include "oneflow/base/function_ref.h"

// For the host's cycle collector. Each call reports the references to host objects that would be
// dropped if the tensor or node were freed: its own, and those of the C++ objects that only it
// keeps alive. Reporting too few is safe, and only leaves a cycle uncollected.
namespace oneflow::autograd {

void VisitHeldObjects(const Tensor& tensor, FunctionRef<void(void*)> visit);
void VisitHeldObjects(const Node& node, FunctionRef<void(void*)> visit);

}  // namespace oneflow::autograd
