#pragma once

#include <optional>

#include "oneflow/bindings/object.h"
#include "oneflow/tensor/tensor.h"

// NumPy is reached through the buffer protocol, and imported only to make an array: if it is not
// loaded, no object can be one of its.
namespace oneflow::python {

// These two run no Python code.
bool IsArray(PyObject* object);
// Nothing, unless it is a NumPy bool, integer or float.
std::optional<Category> NumpyScalarCategory(PyObject* object);

// For an array or a NumPy scalar. Unsigned integers of more than a byte count as int64.
DType DTypeOfNumpy(PyObject* object);

// Shares the array's memory where a tensor can, and copies it otherwise.
Tensor TensorFromArray(PyObject* array);

}  // namespace oneflow::python
