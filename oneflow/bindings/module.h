#pragma once

#include <Python.h>

// The parts of oneflow._C, one for each file. Each throws on failure.
namespace oneflow::python {

void DefineErrors(PyObject* module);
void DefineTensorType(PyObject* module);
void DefineOverrides(PyObject* module);
void DefineConstants(PyObject* module);
void DefineSize(PyObject* module);
void DefineDevice(PyObject* module);
void DefineGenerator(PyObject* module);
void DefineStorage(PyObject* module);
void DefineHostMemory(PyObject* module);
void DefineChecksum(PyObject* module);
void DefineNumpy(PyObject* module);
void DefineDlpack(PyObject* module);
void DefineTensorData(PyObject* module);
void DefineTensorMetadata(PyObject* module);
void DefineTensorConversion(PyObject* module);
void DefineNodeType(PyObject* module);
void DefineAutograd(PyObject* module);
void DefineCustomFunctions(PyObject* module);
void DefineModes(PyObject* module);
void DefineSettings(PyObject* module);
void DefineAccelerator(PyObject* module);
void DefineGlobal(PyObject* module);
void DefineGraph(PyObject* module);
void DefineDistributed(PyObject* module);
void DefineProfiler(PyObject* module);
void DefineReturnTypes(PyObject* module);
// Generated from the op schemas.
void DefineOps(PyObject* module);

// What constants and sizes print with: "oneflow", or "torch" under mock_torch.
const char* PackageName();

}  // namespace oneflow::python
