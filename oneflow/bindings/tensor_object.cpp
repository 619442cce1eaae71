#include "oneflow/bindings/tensor_object.h"

#include <structmember.h>

#include "oneflow/autograd/variable.h"
#include "oneflow/bindings/errors.h"
#include "oneflow/bindings/module.h"
#include "oneflow/bindings/node_object.h"

namespace oneflow::python {
namespace {

TensorObject& Fields(PyObject* self) { return *reinterpret_cast<TensorObject*>(self); }

PyObject* Attach(PyObject* self, Tensor&& tensor) {
  std::construct_at(&Fields(self).tensor, std::move(tensor))->impl()->AttachHost(self);
  return self;
}

void Free(PyObject* self) {
  PyTypeObject* const type = Py_TYPE(self);
  if (Fields(self).weak_references) PyObject_ClearWeakRefs(self);
  Py_CLEAR(Fields(self).dict);
  std::destroy_at(&Fields(self).tensor);
  type->tp_free(self);
  Py_DECREF(type);
}

void Dealloc(PyObject* self) {
  PyObject_GC_UnTrack(self);
  TensorImpl& impl = *TensorOf(self).impl();
  impl.DetachHost();
  if (!impl.autograd) {
    Free(self);
    return;
  }
  // A chain of `.grad` can be too long to free by recursion.
  // clang-format off
  Py_TRASHCAN_BEGIN(self, Dealloc)
  Free(self);
  Py_TRASHCAN_END
  // clang-format on
}

int Traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(Fields(self).dict);
  const Tensor& tensor = TensorOf(self);
  if (!tensor.impl()->autograd && !tensor.impl()->view.base) return 0;
  return VisitHeld(tensor, visit, arg);
}

// Every cycle passes through a dict or a `.grad`, so the tensor itself can stay usable.
int Clear(PyObject* self) {
  Py_CLEAR(Fields(self).dict);
  return Guard("grad", [&] {
    if (TensorOf(self).impl()->autograd) autograd::SetGrad(TensorOf(self), {});
    return 0;
  });
}

Py_hash_t Hash(PyObject* self) { return PyBaseObject_Type.tp_hash(self); }

}  // namespace

PyObject* ToPython(Tensor tensor) {
  if (!tensor) return None();
  if (void* existing = tensor.impl()->host_object()) {
    return Py_NewRef(static_cast<PyObject*>(existing));
  }
  auto* const fields = PyObject_GC_New(TensorObject, tensor_type);
  if (!fields) return nullptr;
  // Allocating can start a collection, and a finalizer can ask for this same tensor.
  if (void* existing = tensor.impl()->host_object()) [[unlikely]] {
    PyObject_GC_Del(fields);
    Py_DECREF(tensor_type);
    return Py_NewRef(static_cast<PyObject*>(existing));
  }
  fields->dict = nullptr;
  fields->weak_references = nullptr;
  PyObject* const self = Attach(&fields->head, std::move(tensor));
  PyObject_GC_Track(self);
  return self;
}

PyObject* ToPythonAs(PyObject* type, Tensor fresh) {
  auto* const subtype = reinterpret_cast<PyTypeObject*>(type);
  const bool is_type = PyType_Check(type);
  Require<kTypeError>(is_type && PyType_IsSubtype(subtype, tensor_type),
                      "expected a subclass of Tensor, but got ",
                      is_type ? std::string_view(subtype->tp_name) : TypeName(type));
  PyObject* const self = subtype->tp_alloc(subtype, 0);
  return self ? Attach(self, std::move(fresh)) : nullptr;
}

void DefineTensorType(PyObject* module) {
  static PyMemberDef members[] = {
      {"__dictoffset__", T_PYSSIZET, offsetof(TensorObject, dict), READONLY},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(TensorObject, weak_references), READONLY},
      {}};
  static PyGetSetDef getsets[] = {{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict},
                                  {}};
  static char doc[] =
      "A multi-dimensional array of one dtype on one device.\n\n"
      "Tensor(data) converts data to the default dtype, and Tensor(*sizes) leaves the elements "
      "uninitialised. oneflow.tensor and oneflow.empty say the same more clearly.";
  std::vector<PyType_Slot> slots = {Slot(Py_tp_new, ConstructTensor), Slot(Py_tp_dealloc, Dealloc),
                                    Slot(Py_tp_traverse, Traverse),   Slot(Py_tp_clear, Clear),
                                    Slot(Py_tp_hash, Hash),           {Py_tp_members, members},
                                    {Py_tp_getset, getsets},          {Py_tp_doc, doc}};
  AddOperatorSlots(slots);
  AddIndexingSlots(slots);
  AddNumberSlots(slots);
  slots.push_back({0, nullptr});
  PyType_Spec spec{"oneflow.Tensor", sizeof(TensorObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots.data()};
  tensor_type = reinterpret_cast<PyTypeObject*>(Own(PyType_FromSpec(&spec)).Leak());
  Export(module, "Tensor", AsObject(tensor_type));
}

}  // namespace oneflow::python
