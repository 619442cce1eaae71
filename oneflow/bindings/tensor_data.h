#pragma once

#include "oneflow/bindings/object.h"
#include "oneflow/ops/arguments.h"

// Tensors from Python data: numbers, arrays and nested sequences of them.
namespace oneflow::python {

// A sequence to descend into. Strings, arrays and tensors are not.
bool IsNestedSequence(PyObject* object);
// The dtype that holds all of the data.
DType InferDType(PyObject* data);
// It may share the memory of an array, or be the tensor that was given.
Tensor TensorFromData(PyObject* data, const ops::TensorOptions& options);

}  // namespace oneflow::python
