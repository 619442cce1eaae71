#include "oneflow/bindings/overrides.h"

#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/module.h"

namespace oneflow::python {
namespace {

constinit thread_local bool overrides_enabled = true;
PyObject* protocol_name = nullptr;
PyObject* disabled_implementation = nullptr;

std::span<PyObject* const> ItemsOf(PyObject* object) {
  if (!IsListOrTuple(object)) return {};
  return {PySequence_Fast_ITEMS(object), static_cast<size_t>(Py_SIZE(object))};
}

void CollectOverrides(PyObject* argument, PyObject* found) {
  if (Overrides(argument)) Check(PyList_Append(found, argument));
  for (PyObject* item : ItemsOf(argument)) {
    if (Overrides(item)) Check(PyList_Append(found, item));
  }
}

PyObject* CallWithoutOverrides(const Arguments& a) {
  struct Disabled {
    bool previous = std::exchange(overrides_enabled, false);
    ~Disabled() { overrides_enabled = previous; }
  };
  const Object args = a.has(2) ? Own(PySequence_Tuple(a.object(2))) : Tuple({});
  PyObject* const kwargs = a.object(3);
  if (kwargs && !PyDict_Check(kwargs)) {
    Fail<kTypeError>("kwargs must be a dict, but got ", TypeName(kwargs));
  }
  const Disabled disabled;
  return Call(a.object(0), args.get(), kwargs).Leak();
}

constexpr Binding kBindings[] = {
    {kPrivate,
     "_disabled_torch_function_impl(object func, object types, object args=(), "
     "object? kwargs=None) -> object",
     "As a class's `__torch_function__`, makes operations treat it as a plain tensor.",
     CallWithoutOverrides},
    {kPrivate, "_set_torch_function_enabled(bool enabled) -> bool",
     "Switches `__torch_function__` for this thread, and returns the previous setting.",
     [](const Arguments& a) { return ToPython(std::exchange(overrides_enabled, a.Get<bool>(0))); }},
};

}  // namespace

bool TypeOverrides(PyTypeObject* type) {
  if (type == &PyLong_Type || type == &PyFloat_Type) return false;
  // Unlike getattr, this is cached, runs no Python code and raises nothing.
  PyObject* const handler = _PyType_Lookup(type, protocol_name);
  return handler && handler != disabled_implementation && overrides_enabled;
}

bool HoldsOverride(PyObject* object) {
  return Overrides(object) || std::ranges::any_of(ItemsOf(object), Overrides);
}

PyObject* DispatchOverride(PyObject* function, PyObject* args, PyObject* kwargs) {
  const Object found = Own(PyList_New(0));
  for (PyObject* argument : ItemsOf(args)) CollectOverrides(argument, found.get());
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; kwargs && PyDict_Next(kwargs, &at, nullptr, &value);) {
    CollectOverrides(value, found.get());
  }
  static PyObject* dispatch = nullptr;
  if (!dispatch) {
    dispatch = Import("oneflow.overrides", "_dispatch").Leak();
  }
  return Call(dispatch, {function, found.get(), args, kwargs ? kwargs : Py_None}).Leak();
}

PyObject* DispatchOverride(const char* name, std::initializer_list<PyObject*> args) {
  return DispatchOverride(Attribute(AsObject(tensor_type), name).get(), Tuple(args).get(), nullptr);
}

void DefineOverrides(PyObject* module) {
  protocol_name = Own(PyUnicode_InternFromString("__torch_function__")).Leak();
  Define(module, kBindings);
  disabled_implementation = Attribute(module, "_disabled_torch_function_impl").Leak();
}

}  // namespace oneflow::python
