#pragma once

#include <vector>

#include "oneflow/bindings/object.h"
#include "oneflow/tensor/tensor.h"

namespace oneflow::python {

// See Note [Host objects]. `tensor` is defined and never changes, so a reference to it is good for
// as long as the object is held.
struct TensorObject {
  PyObject head;
  Tensor tensor;
  PyObject* dict;
  PyObject* weak_references;
};

inline PyTypeObject* tensor_type = nullptr;

inline bool IsPlainTensor(PyObject* object) { return Py_IS_TYPE(object, tensor_type); }
inline bool IsTensor(PyObject* object) { return PyObject_TypeCheck(object, tensor_type); }
inline const Tensor& TensorOf(PyObject* object) {
  return reinterpret_cast<TensorObject*>(object)->tensor;
}

// The tensor's one Python object; None for an undefined tensor.
PyObject* ToPython(Tensor tensor);
// Gives a tensor that has no Python object yet one of the class `type`.
PyObject* ToPythonAs(PyObject* type, Tensor fresh);

// The type's slots that other files implement.
void AddOperatorSlots(std::vector<PyType_Slot>& slots);
void AddIndexingSlots(std::vector<PyType_Slot>& slots);
void AddNumberSlots(std::vector<PyType_Slot>& slots);
PyObject* ConstructTensor(PyTypeObject* type, PyObject* args, PyObject* kwargs);

}  // namespace oneflow::python
