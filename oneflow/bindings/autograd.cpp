#include "oneflow/autograd/engine.h"
#include "oneflow/autograd/variable.h"
#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/grad_hooks.h"
#include "oneflow/bindings/module.h"
#include "oneflow/bindings/node_object.h"
#include "oneflow/ops/view.h"

namespace oneflow::python {
namespace {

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
    {kMethod, "_hooks(Tensor self, bool after_accumulation=False) -> dict",
     "The live table of gradient hooks, in calling order.",
     [](const Arguments& a) { return HooksOf(a.tensor(0), a.Get<bool>(1, false)).Leak(); }},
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
     [](PyObject* self) { return ToPython(autograd::GradFn(TensorOf(self))); }},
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
  Define(module, kBindings);
  DefineProperties(kProperties);
}

}  // namespace oneflow::python
