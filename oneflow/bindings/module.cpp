#include "oneflow/bindings/module.h"

#include "oneflow/bindings/errors.h"
#include "oneflow/bindings/host.h"

namespace oneflow::python {
namespace {

PyObject* CreateModule() {
  static PyModuleDef definition{PyModuleDef_HEAD_INIT, "oneflow._C", "OneFlow's compiled core.",
                                -1};
  Object module = Own(PyModule_Create(&definition));
  Check(PyModule_AddObjectRef(module.get(), "__all__", Own(PyList_New(0)).get()));
  InstallHost();
  // Errors and the tensor type come first, since the others use them.
  for (const auto define : {DefineErrors,     DefineTensorType,     DefineOverrides,
                            DefineConstants,  DefineSize,           DefineDevice,
                            DefineGenerator,  DefineStorage,        DefineHostMemory,
                            DefineChecksum,   DefineNumpy,          DefineDlpack,
                            DefineTensorData, DefineTensorMetadata, DefineTensorConversion,
                            DefineNodeType,   DefineAutograd,       DefineCustomFunctions,
                            DefineModes,      DefineSettings,       DefineAccelerator,
                            DefineGraph,      DefineDistributed,    DefineGlobal,
                            DefineProfiler,   DefineReturnTypes,    DefineOps}) {
    define(module.get());
  }
  return module.Leak();
}

}  // namespace
}  // namespace oneflow::python

PyMODINIT_FUNC PyInit__C() {
  return oneflow::python::Guard("import", oneflow::python::CreateModule);
}
