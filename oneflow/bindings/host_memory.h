#pragma once

#include <Python.h>

namespace oneflow::python {

// Storages over files, over shared memory and over parts of one another.
void DefineHostMemory(PyObject* module);

}  // namespace oneflow::python
