#pragma once

#include "oneflow/autograd/node.h"
#include "oneflow/bindings/object.h"

namespace oneflow::python {

// The node's one Python object; None for no node.
PyObject* ToPython(const Ref<autograd::Node>& node);
// Gives a node that has no Python object yet one of the class `type`.
Object NodeToPythonAs(PyObject* type, autograd::Node& node);

// The part of tp_traverse that covers what C++ holds on a tensor's behalf.
int VisitHeld(const Tensor& tensor, visitproc visit, void* arg);

}  // namespace oneflow::python
