#include "oneflow/autograd/engine.h"
#include "oneflow/autograd/variable.h"
#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/grad_hooks.h"
#include "oneflow/bindings/module.h"
#include "oneflow/dispatch/interpreter.h"
#include "oneflow/ops/view.h"

namespace oneflow::python {
namespace {

using autograd::Node;
using NodeBox = Box<Ref<Node>>;

PyObject* NodeObject(const Ref<Node>& node) {
  if (!node) return None();
  if (node->host_object) return Py_NewRef(static_cast<PyObject*>(node->host_object));
  PyObject* const object = NodeBox::New(node);
  node->host_object = object;
  return object;
}

void DeallocNode(PyObject* self) {
  NodeBox::Of(self)->host_object = nullptr;
  NodeBox::Dealloc(self);
}

PyObject* NodeRepr(PyObject* self) {
  return Guard("repr", [&] {
    return PyUnicode_FromFormat("<%s object at %p>", NodeBox::Of(self)->name().c_str(), self);
  });
}

PyObject* NextFunctions(PyObject* self) {
  // A copy, since making objects can run finalizers.
  const auto edges = NodeBox::Of(self)->inputs;
  Object tuple = Own(PyTuple_New(edges.ssize()));
  for (size_t i = 0; i < edges.size(); ++i) {
    Object pair =
        Tuple({Own(NodeObject(edges[i].node)).get(), Own(ToPython(edges[i].output)).get()});
    PyTuple_SET_ITEM(tuple.get(), i, pair.Leak());
  }
  return tuple.Leak();
}

constexpr Binding kNodeMethods[] = {
    {kMethod, "name(object self) -> str", "The name of the step.",
     [](const Arguments& a) { return ToPython(NodeBox::Of(a.object(0))->name()); }},
};
constexpr Property kNodeProperties[] = {
    {"next_functions",
     "For each input, the node that takes its gradient, or None, and which of that node's outputs "
     "the input was.",
     NextFunctions},
};

TensorList OptionalTensors(PyObject* sequence) {
  const Object items = Own(PySequence_Tuple(sequence));
  TensorList tensors;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items.get()); ++i) {
    PyObject* const item = PyTuple_GET_ITEM(items.get(), i);
    tensors.push_back(item == Py_None ? Tensor() : RequireTensor(item));
  }
  return tensors;
}

PyObject* RunBackward(const Arguments& a) {
  const autograd::BackwardOptions options{.retain_graph = a.Get<bool>(2),
                                          .create_graph = a.Get<bool>(3),
                                          .accumulate = a.Get<bool>(6),
                                          .allow_unused = a.Get<bool>(5)};
  return Guard(options.accumulate ? "backward" : "grad", [&] {
    const auto roots = FromPython<TensorList>(a.object(0));
    const TensorList grads = OptionalTensors(a.object(1));
    const auto inputs = FromPython<TensorList>(a.object(4));
    Require(roots.size() == grads.size(), "expected ", roots.size(), " gradients, but got ",
            grads.size());
    return ToPython(autograd::RunBackward(roots, grads, inputs, options));
  });
}

PyObject* MakeSubclass(const Arguments& a) {
  Tensor alias = a.tensor(1).Detached();
  if (a.Get<bool>(2, false)) autograd::SetRequiresGrad(alias, true);
  return ToPythonAs(a.object(0), std::move(alias));
}

constexpr Binding kBindings[] = {
    {kFunction, "is_grad_enabled() -> bool", "Whether this thread records history.",
     [](const Arguments&) { return ToPython(GradEnabled()); }},
    {kPrivate, "_set_grad_enabled(bool mode) -> None", "Sets whether this thread records history.",
     [](const Arguments& a) {
       SetGradEnabled(a.Get<bool>(0));
       return None();
     }},
    {kPrivate,
     "_run_backward(object tensors, object grads, bool retain_graph, bool create_graph, "
     "object inputs, bool allow_unused, bool accumulate) -> tuple",
     "Runs the autograd engine, for `backward` and `grad`.", RunBackward},
    {kMethod, "requires_grad_(Tensor self, bool requires_grad=True) -> Tensor",
     "Sets `requires_grad`, and returns this tensor.",
     [](const Arguments& a) {
       autograd::SetRequiresGrad(a.tensor(0), a.Get<bool>(1, true));
       return Py_NewRef(a.object(0));
     }},
    {kMethod, "retain_grad(Tensor self) -> None",
     "Makes `backward` fill `grad`, as it does a leaf's.",
     [](const Arguments& a) {
       autograd::RetainGrad(a.tensor(0));
       return None();
     }},
    {kMethod, "detach_(Tensor self) -> Tensor", "Cuts this tensor off from its history.",
     [](const Arguments& a) {
       autograd::DetachInPlace(a.tensor(0));
       return Py_NewRef(a.object(0));
     }},
    {kMethod, "_is_view(Tensor self) -> bool", "Whether this tensor has a `_base`.",
     [](const Arguments& a) { return ToPython(a.tensor(0).impl()->is_view()); }},
    {kMethod, "_hooks(Tensor self) -> dict", "The live table of gradient hooks, in calling order.",
     [](const Arguments& a) { return HooksOf(a.tensor(0)).Leak(); }},
    {kMethod, "_alias_as(Tensor self, object cls) -> Tensor",
     "A differentiable view of the whole tensor, as an instance of `cls`.",
     [](const Arguments& a) { return ToPythonAs(a.object(1), ops::Alias(a.tensor(0))); }},
    {kStaticMethod, "_make_subclass(object cls, Tensor data, bool requires_grad=False) -> Tensor",
     "An instance of `cls` on the memory of `data`, with no history.", MakeSubclass},
};

void RequireNoDelete(PyObject* value) { Require(value != nullptr, "it cannot be deleted"); }

constexpr Property kProperties[] = {
    {"requires_grad", "Whether operations on this tensor are recorded.",
     [](PyObject* self) { return ToPython(TensorOf(self).requires_grad()); },
     [](PyObject* self, PyObject* value) {
       RequireNoDelete(value);
       Require(PyBool_Check(value), "expected a bool, but got ", TypeName(value));
       autograd::SetRequiresGrad(TensorOf(self), value == Py_True);
     }},
    {"grad", "The sum of the gradients that `backward` has computed, or None.",
     [](PyObject* self) { return ToPython(autograd::Grad(TensorOf(self))); },
     [](PyObject* self, PyObject* value) {
       Require(value != self, "a tensor cannot be its own gradient");
       autograd::SetGrad(TensorOf(self),
                         value && value != Py_None ? RequireTensor(value) : Tensor());
     },
     /*keeps_identity=*/true},
    {"data",
     "The same memory, without history and with a version counter of its own. Assigning to it "
     "points this tensor at other memory.",
     [](PyObject* self) { return ToPython(autograd::Data(TensorOf(self))); },
     [](PyObject* self, PyObject* value) {
       RequireNoDelete(value);
       autograd::SetData(TensorOf(self), RequireTensor(value));
     }},
    {"grad_fn", "The node of the backward graph that made this tensor; None for a leaf.",
     [](PyObject* self) { return NodeObject(autograd::GradFn(TensorOf(self))); }},
    {"is_leaf", "Whether this tensor has no history.",
     [](PyObject* self) { return ToPython(autograd::IsLeaf(TensorOf(self))); }},
    {"retains_grad", "Whether `retain_grad` is in effect.",
     [](PyObject* self) { return ToPython(autograd::RetainsGrad(TensorOf(self))); }},
    {"_version", "How often this tensor, or a view of the same base, was written in place.",
     [](PyObject* self) { return ToPython(TensorOf(self).impl()->version()->value); }},
    {"_base", "The tensor that this one is a view of, or None.",
     [](PyObject* self) {
       const TensorImpl& impl = *TensorOf(self).impl();
       return impl.is_view() ? ToPython(impl.view.base) : None();
     }},
};

}  // namespace

void DefineAutograd(PyObject* module) {
  NodeBox::type =
      DefineFinalType(module, "oneflow.Node", "A step of the backward graph.", sizeof(NodeBox),
                      {Slot(Py_tp_dealloc, DeallocNode), Slot(Py_tp_repr, NodeRepr)});
  Define(module, kNodeMethods, NodeBox::type);
  DefineProperties(kNodeProperties, NodeBox::type);
  Define(module, kBindings);
  DefineProperties(kProperties);
}

}  // namespace oneflow::python
