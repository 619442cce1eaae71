#include "oneflow/bindings/object.h"

#include <algorithm>
#include <vector>

#include "oneflow/bindings/host.h"

namespace oneflow::python {
namespace {

constexpr std::string_view kPackagePrefix = "oneflow.";

}  // namespace

std::string_view TypeName(PyObject* object) {
  const std::string_view name = Py_TYPE(object)->tp_name;
  return name.starts_with(kPackagePrefix) ? name.substr(kPackagePrefix.size()) : name;
}

Object Attribute(PyObject* object, const char* name) {
  return Own(PyObject_GetAttrString(object, name));
}

Object Import(const char* module, const char* name) {
  return Attribute(Own(PyImport_ImportModule(module)).get(), name);
}

Object Tuple(std::initializer_list<PyObject*> items) {
  Object tuple = Own(PyTuple_New(std::ssize(items)));
  Py_ssize_t index = 0;
  for (PyObject* item : items) PyTuple_SET_ITEM(tuple.get(), index++, Py_NewRef(item));
  return tuple;
}

Object Call(PyObject* callable, PyObject* args, PyObject* kwargs) {
  PyObject* result = nullptr;
  ParkingIfEnded([&] { result = PyObject_Call(callable, args, kwargs); });
  return Own(result);
}

Object Call(PyObject* callable, std::initializer_list<PyObject*> args) {
  return Call(callable, Tuple(args).get());
}

void Export(PyObject* module, const char* name, PyObject* value) {
  Check(PyModule_AddObjectRef(module, name, value));
  if (name[0] == '_') return;
  Check(PyList_Append(Attribute(module, "__all__").get(), Own(PyUnicode_FromString(name)).get()));
}

PyTypeObject* DefineFinalType(PyObject* module, const char* name, const char* doc, size_t size,
                              std::initializer_list<PyType_Slot> slots, PyTypeObject* base) {
  std::vector<PyType_Slot> all_slots = slots;
  all_slots.push_back({Py_tp_doc, const_cast<char*>(doc)});
  all_slots.push_back({0, nullptr});
  PyType_Spec spec{name, static_cast<int>(size), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
                   all_slots.data()};
  if (std::ranges::count(slots, Py_tp_new, &PyType_Slot::slot) == 0) {
    spec.flags |= Py_TPFLAGS_DISALLOW_INSTANTIATION;
  }
  Object type = Own(PyType_FromSpecWithBases(&spec, AsObject(base)));
  Export(module, name + kPackagePrefix.size(), type.get());
  return reinterpret_cast<PyTypeObject*>(type.Leak());
}

}  // namespace oneflow::python
