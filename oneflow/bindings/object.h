#pragma once

#include <Python.h>

#include <initializer_list>
#include <memory>
#include <string_view>
#include <utility>

// Python objects in C++. Throughout the bindings, a returned PyObject* is a new reference, or null
// with a Python error set, and a PyObject* parameter is borrowed.
namespace oneflow::python {

// An owned reference, for use with the GIL held.
class Object {
 public:
  Object() = default;
  Object(const Object&) = delete;
  Object(Object&& other) noexcept : object_(other.Leak()) {}
  Object& operator=(Object other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Object() { Py_XDECREF(object_); }

  PyObject* get() const { return object_; }
  PyObject* Leak() { return std::exchange(object_, nullptr); }

 private:
  friend Object Own(PyObject* result);
  PyObject* object_ = nullptr;
};

[[noreturn, gnu::cold]] void ThrowPythonError();

// Takes over the result of a CPython call, or throws the error that a null stands for.
inline Object Own(PyObject* result) {
  if (!result) ThrowPythonError();
  Object object;
  object.object_ = result;
  return object;
}
inline Object Share(PyObject* object) { return Own(Py_NewRef(object)); }
// For the CPython calls that fail with a negative result.
inline Py_ssize_t Check(Py_ssize_t status) {
  if (status < 0) ThrowPythonError();
  return status;
}

inline PyObject* None() { return Py_NewRef(Py_None); }
inline PyObject* AsObject(PyTypeObject* type) { return reinterpret_cast<PyObject*>(type); }
inline bool IsListOrTuple(PyObject* object) {
  return PyTuple_Check(object) || PyList_Check(object);
}
// Without its module, where that is oneflow.
std::string_view TypeName(PyObject* object);

Object Attribute(PyObject* object, const char* name);
Object Import(const char* module, const char* name);
Object Tuple(std::initializer_list<PyObject*> items);
Object Call(PyObject* callable, PyObject* args, PyObject* kwargs = nullptr);
Object Call(PyObject* callable, std::initializer_list<PyObject*> args);

// Adds to the module, and unless the name is private to its `__all__`.
void Export(PyObject* module, const char* name, PyObject* value);

template <class Function>
PyType_Slot Slot(int id, Function* function) {
  return {id, reinterpret_cast<void*>(function)};
}
// Creates and exports a type that cannot be subclassed or changed. `name` is a literal that starts
// with "oneflow.". Without a Py_tp_new slot, Python cannot make instances.
PyTypeObject* DefineFinalType(PyObject* module, const char* name, const char* doc, size_t size,
                              std::initializer_list<PyType_Slot> slots,
                              PyTypeObject* base = nullptr);

// The Python type that holds one C++ value.
template <class T>
struct Box {
  PyObject head;
  T value;

  static inline PyTypeObject* type = nullptr;

  static bool Holds(PyObject* object) { return Py_IS_TYPE(object, type); }
  static T& Of(PyObject* object) { return reinterpret_cast<Box*>(object)->value; }
  static PyObject* New(T value) {
    PyObject* object = type->tp_alloc(type, 0);
    if (object) std::construct_at(&Of(object), std::move(value));
    return object;
  }
  static void Dealloc(PyObject* object) {
    std::destroy_at(&Of(object));
    type->tp_free(object);
    Py_DECREF(type);
  }
};

}  // namespace oneflow::python
