#pragma once

#include <span>

#include "oneflow/bindings/tensor_object.h"

// The C++ half of `__torch_function__`. oneflow/overrides.py has the other.
namespace oneflow::python {

bool TypeOverrides(PyTypeObject* type);

// Whether this thread hands operations on the object to its `__torch_function__`.
inline bool Overrides(PyObject* object) {
  return !IsPlainTensor(object) && TypeOverrides(Py_TYPE(object));
}
// Also looks at the items of a list or tuple.
bool HoldsOverride(PyObject* object);

// Hands `function(*args, **kwargs)` to the overrides among the arguments. `kwargs` may be null.
PyObject* DispatchOverride(PyObject* function, PyObject* args, PyObject* kwargs);
// The same for `Tensor.<name>(*args)`.
PyObject* DispatchOverride(const char* name, std::initializer_list<PyObject*> args);

}  // namespace oneflow::python
