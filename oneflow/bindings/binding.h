#pragma once

#include <span>

#include "oneflow/bindings/arguments.h"
#include "oneflow/bindings/errors.h"

// Tables of functions, methods and properties. Exceptions become Python's, with the name as their
// origin. Those whose names do not start with "_" honour `__torch_function__`.
namespace oneflow::python {

enum Place : uint8_t {
  kFunction,  // In the module and its `__all__`.
  kPrivate,   // In the module only.
  kMethod,
  kStaticMethod,
};

// Bindings of one name and place, in one table, are overloads, tried in order.
struct Binding {
  Place place;
  const char* signature;  // See Signature.
  const char* doc;
  PyObject* (*body)(const Arguments&);
};

// Methods go to `type`.
void Define(PyObject* module, std::span<const Binding> bindings, PyTypeObject* type = tensor_type);
// A function that has no place, for a type's constructor to call. It is never freed.
PyObject* NewFunction(std::span<const Binding> overloads);

// The tp_new of a final type, from the overloads of a function that makes its instances.
template <const auto& kOverloads>
PyObject* Construct(PyTypeObject*, PyObject* args, PyObject* kwargs) {
  return Guard("__new__", [&] {
    static PyObject* function = nullptr;
    if (!function) function = NewFunction(kOverloads);
    return PyObject_Call(function, args, kwargs);
  });
}

struct Property {
  const char* name;
  const char* doc;
  PyObject* (*get)(PyObject* self);
  void (*set)(PyObject* self, PyObject* value) = nullptr;  // `value` is null for `del`.
  // The getter gives a tensor that exists already, whose class an override must not change.
  bool keeps_identity = false;
};

// The table must live as long as the process.
void DefineProperties(std::span<const Property> properties, PyTypeObject* type = tensor_type);

}  // namespace oneflow::python
