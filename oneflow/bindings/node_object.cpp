#include "oneflow/bindings/node_object.h"

#include <structmember.h>

#include "oneflow/autograd/function.h"
#include "oneflow/autograd/held_objects.h"
#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/module.h"

namespace oneflow::python {
namespace {

using autograd::Node;

// It owns the node: see autograd::Node.
struct NodeObject {
  PyObject head;
  Node* node;
  PyObject* dict;
  PyObject* weak_references;
};

PyTypeObject* node_type = nullptr;

NodeObject& Fields(PyObject* self) { return *reinterpret_cast<NodeObject*>(self); }
Node& NodeOf(PyObject* self) { return *Fields(self).node; }

int VisitHeldBy(const auto& holder, visitproc visit, void* arg) {
  int status = 0;
  try {
    autograd::VisitHeldObjects(holder, [&](void* object) {
      if (status == 0) status = visit(static_cast<PyObject*>(object), arg);
    });
  } catch (const std::bad_alloc&) {
    return 0;  // The collector has no way to hear of an error.
  }
  return status;
}

int Traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(Fields(self).dict);
  return Fields(self).node ? VisitHeldBy(NodeOf(self), visit, arg) : 0;
}

int Clear(PyObject* self) {
  Py_CLEAR(Fields(self).dict);
  if (Fields(self).node) NodeOf(self).ReleaseSaved();
  return 0;
}

void Dealloc(PyObject* self) {
  PyObject_GC_UnTrack(self);
  PyTypeObject* const type = Py_TYPE(self);
  if (Fields(self).weak_references) PyObject_ClearWeakRefs(self);
  Py_CLEAR(Fields(self).dict);
  if (Fields(self).node) NodeOf(self).Destroy();
  type->tp_free(self);
  Py_DECREF(type);
}

PyObject* Repr(PyObject* self) {
  return Guard("repr", [&] {
    return PyUnicode_FromFormat("<%s object at %p>", NodeOf(self).name().c_str(), self);
  });
}

PyObject* NextFunctions(PyObject* self) {
  const autograd::Edges& edges = NodeOf(self).inputs;
  Object tuple = Own(PyTuple_New(edges.ssize()));
  for (size_t i = 0; i < edges.size(); ++i) {
    Object pair = Tuple({Own(ToPython(edges[i].node)).get(), Own(ToPython(edges[i].output)).get()});
    PyTuple_SET_ITEM(tuple.get(), i, pair.Leak());
  }
  return tuple.Leak();
}

PyObject* SavedTensors(const Arguments& a) {
  auto* const function = dynamic_cast<autograd::FunctionNode*>(&NodeOf(a.object(0)));
  Require<kTypeError>(function != nullptr, "only a custom Function's node shows its saved tensors");
  return Guard(function->name(), [&] { return ToPython(function->SavedTensors()); });
}

constexpr Binding kMethods[] = {
    {kMethod, "name(object self) -> str", "The name of the step.",
     [](const Arguments& a) { return ToPython(NodeOf(a.object(0)).name()); }},
    {kMethod, "_saved_tensors(object self) -> tuple", "What a custom Function saved.",
     SavedTensors},
};
constexpr Property kProperties[] = {
    {"next_functions",
     "For each input, the node that takes its gradient, or None, and which of that node's outputs "
     "the input was.",
     NextFunctions},
};

}  // namespace

Object NodeToPythonAs(PyObject* type, Node& node) {
  auto* const subtype = reinterpret_cast<PyTypeObject*>(type);
  Require<kTypeError>(PyType_Check(type) && PyType_IsSubtype(subtype, node_type),
                      "expected a subclass of Node");
  Object self = Own(subtype->tp_alloc(subtype, 0));
  // Allocating can start a collection, and a finalizer can ask for this same node.
  if (node.host_object()) return Share(static_cast<PyObject*>(node.host_object()));
  Fields(self.get()).node = &node;
  node.AttachHost(self.get());
  return self;
}

PyObject* ToPython(const Ref<Node>& node) {
  if (!node) return None();
  if (node->host_object()) return Py_NewRef(static_cast<PyObject*>(node->host_object()));
  return NodeToPythonAs(AsObject(node_type), *node).Leak();
}

int VisitHeld(const Tensor& tensor, visitproc visit, void* arg) {
  return VisitHeldBy(tensor, visit, arg);
}

void DefineNodeType(PyObject* module) {
  static PyMemberDef members[] = {
      {"__dictoffset__", T_PYSSIZET, offsetof(NodeObject, dict), READONLY},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(NodeObject, weak_references), READONLY},
      {}};
  static PyGetSetDef getsets[] = {{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict},
                                  {}};
  static char doc[] = "A step of the backward graph.";
  PyType_Slot slots[] = {Slot(Py_tp_dealloc, Dealloc),
                         Slot(Py_tp_traverse, Traverse),
                         Slot(Py_tp_clear, Clear),
                         Slot(Py_tp_repr, Repr),
                         {Py_tp_members, members},
                         {Py_tp_getset, getsets},
                         {Py_tp_doc, doc},
                         {0, nullptr}};
  PyType_Spec spec{"oneflow.Node", sizeof(NodeObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC |
                       Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   slots};
  node_type = reinterpret_cast<PyTypeObject*>(Own(PyType_FromSpec(&spec)).Leak());
  Export(module, "Node", AsObject(node_type));
  autograd::SetNodeAdopter([](Node& node) { NodeToPythonAs(AsObject(node_type), node); });
  Define(module, kMethods, node_type);
  DefineProperties(kProperties, node_type);
}

}  // namespace oneflow::python
