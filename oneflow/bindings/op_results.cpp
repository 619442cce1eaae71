#include "oneflow/bindings/op_results.h"

#include "oneflow/autograd/variable.h"
#include "oneflow/bindings/module.h"

namespace oneflow::python {
namespace {

constexpr const char* kModuleName = "oneflow.return_types";

}  // namespace

void NamedTupleType::Define(PyObject* module, const char* op,
                            std::initializer_list<const char*> fields) {
  std::vector<PyStructSequence_Field> described;
  for (const char* field : fields) described.push_back({field, nullptr});
  described.push_back({});
  // Python 3.10 keeps this pointer, so the name is never freed.
  const auto* const name = new std::string(Join({kModuleName, ".", op}));
  PyStructSequence_Desc description{name->c_str(), "The named results of an op.", described.data(),
                                    static_cast<int>(fields.size())};
  type_ = PyStructSequence_NewType(&description);
  if (!type_) ThrowPythonError();
  Check(PyModule_AddObjectRef(Attribute(module, "return_types").get(), op, AsObject(type_)));
}

PyObject* NamedTupleType::MakeFrom(TensorSpan values) const {
  Object tuple = Own(PyStructSequence_New(type_));
  for (Py_ssize_t i = 0; i < std::ssize(values); ++i) {
    PyStructSequence_SetItem(tuple.get(), i, Own(ToPython(values[i])).Leak());
  }
  return tuple.Leak();
}

Tensor Rebound(const Tensor& self, const Tensor& view) {
  autograd::BecomeView(self, view);
  return self;
}

void DefineReturnTypes(PyObject* module) {
  // This also enters it in sys.modules, where pickle looks for the types.
  PyObject* const return_types = PyImport_AddModule(kModuleName);
  if (!return_types) ThrowPythonError();
  Export(module, "return_types", return_types);
}

}  // namespace oneflow::python
