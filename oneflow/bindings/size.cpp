#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/module.h"

namespace oneflow::python {
namespace {

PyTypeObject* size_type = nullptr;

PyObject* Filled(PyObject* (*allocate)(Py_ssize_t), const Dims& original) {
  // A copy, since making objects can run finalizers that change a tensor's own.
  const Dims dims = original;  // NOLINT(performance-unnecessary-copy-initialization)
  Object tuple = Own(allocate(dims.ssize()));
  for (size_t i = 0; i < dims.size(); ++i) {
    PyTuple_SET_ITEM(tuple.get(), i, Own(ToPython(dims[i])).Leak());
  }
  return tuple.Leak();
}

PyObject* AllocateSize(Py_ssize_t length) {
  PyObject* const size = size_type->tp_alloc(size_type, length);
#if PY_VERSION_HEX >= 0x030E0000
  if (size) reinterpret_cast<PyTupleObject*>(size)->ob_hash = -1;
#endif
  return size;
}

PyObject* SizeOfItems(PyObject* iterable) {
  return ToSize(FromPython<Dims>(Own(PySequence_Tuple(iterable)).get()));
}

constexpr Binding kConstructor[] = {
    {kPrivate, "Size(object sizes=()) -> Size", "",
     [](const Arguments& a) { return a.has(0) ? SizeOfItems(a.object(0)) : ToSize({}); }},
};

PyObject* Numel(const Arguments& a) {
  int64_t product = 1;
  for (const int64_t size : FromPython<Dims>(a.object(0))) product = CheckedMul(product, size);
  return ToPython(product);
}

constexpr Binding kMethods[] = {
    {kMethod, "numel(object self) -> int", "The product of the sizes.", Numel},
    {kMethod, "__reduce__(object self) -> tuple", "For pickle.",
     [](const Arguments& a) {
       const Object sizes = Own(ToTuple(FromPython<Dims>(a.object(0))));
       return Tuple({AsObject(size_type), Tuple({sizes.get()}).get()}).Leak();
     }},
};

PyObject* Repr(PyObject* self) {
  return Guard("repr", [&] {
    return PyUnicode_FromFormat("%s.Size(%R)", PackageName(), Own(PySequence_List(self)).get());
  });
}

PyObject* Subscript(PyObject* self, PyObject* index) {
  PyObject* const result = PyTuple_Type.tp_as_mapping->mp_subscript(self, index);
  if (!PySlice_Check(index)) return result;
  return Guard("Size", [&] { return SizeOfItems(Own(result).get()); });
}

PyObject* Concatenate(PyObject* left, PyObject* right) {
  if (!PyTuple_Check(left) || !PyTuple_Check(right)) return Py_NewRef(Py_NotImplemented);
  return Guard("Size", [&] {
    return SizeOfItems(Own(PyTuple_Type.tp_as_sequence->sq_concat(left, right)).get());
  });
}

PyObject* Repeat(PyObject* self, Py_ssize_t count) {
  return Guard("Size", [&] {
    return SizeOfItems(Own(PyTuple_Type.tp_as_sequence->sq_repeat(self, count)).get());
  });
}

}  // namespace

PyObject* ToTuple(const Dims& dims) { return Filled(PyTuple_New, dims); }
PyObject* ToSize(const Dims& dims) { return Filled(AllocateSize, dims); }
bool IsSize(PyObject* object) { return Py_IS_TYPE(object, size_type); }

void DefineSize(PyObject* module) {
  size_type = DefineFinalType(
      module, "oneflow.Size", "Size(sizes=())\n\nA tensor's shape: a tuple of ints.", 0,
      {Slot(Py_tp_new, Construct<kConstructor>), Slot(Py_tp_repr, Repr),
       Slot(Py_mp_subscript, Subscript), Slot(Py_nb_add, Concatenate), Slot(Py_sq_repeat, Repeat)},
      &PyTuple_Type);
  Define(module, kMethods, size_type);
}

}  // namespace oneflow::python
