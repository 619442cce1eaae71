#include "oneflow/bindings/grad_hooks.h"

#include "oneflow/autograd/variable.h"
#include "oneflow/bindings/node_object.h"
#include "oneflow/bindings/tensor_object.h"

namespace oneflow::python {
namespace {

const Tensor& Replacement(PyObject* result, const Tensor& grad) {
  Require<kTypeError>(IsTensor(result), "a hook must return a tensor or None, but returned ",
                      TypeName(result));
  const Tensor& other = TensorOf(result);
  Require(other.shape() == grad.shape() && other.dtype() == grad.dtype() &&
              other.device() == grad.device(),
          "a hook was given a ", grad.dtype(), " gradient of shape ", grad.shape(), " on ",
          grad.device(), ", but returned a ", other.dtype(), " one of shape ", other.shape(),
          " on ", other.device());
  return other;
}

class HookDict final : public autograd::GradHook {
 public:
  explicit HookDict(Object hooks) : hooks_(hooks.Leak()) {}
  HookDict(const HookDict&) = delete;
  HookDict& operator=(const HookDict&) = delete;
  ~HookDict() override { Host().release(hooks_); }

  void* host_object() const override { return hooks_; }

  Tensor operator()(const Tensor& grad) override {
    // A hook may remove hooks, or even free this object.
    const Object hooks = Own(PyDict_Values(hooks_));
    Tensor current = grad;
    for (Py_ssize_t i = 0; current && i < PyList_GET_SIZE(hooks.get()); ++i) {
      // A hook can also rebind the gradient that it is given, which must not reach the engine.
      const Tensor expected = current.Detached();
      const Object given = Own(ToPython(current));
      const Object result = Call(PyList_GET_ITEM(hooks.get(), i), {given.get()});
      current = Replacement(result.get() == Py_None ? given.get() : result.get(), expected);
    }
    return current;
  }

 private:
  PyObject* hooks_;
};

}  // namespace

Object HooksOf(const Tensor& tensor, bool after_accumulation) {
  Require(tensor.requires_grad(), "cannot register a hook on a tensor that does not require grad");
  const autograd::Edge edge = autograd::GradientEdge(tensor);
  // Through its Python object, the collector sees the node's hooks however many tensors share it.
  const Object node = Own(ToPython(edge.node));
  Object fresh = Own(PyDict_New());
  autograd::NodeOutput& output = edge.node->outputs[edge.output];
  std::unique_ptr<autograd::GradHook>& hook = after_accumulation ? output.post_hook : output.hook;
  if (!hook) hook = std::make_unique<HookDict>(std::move(fresh));
  return Share(static_cast<PyObject*>(hook->host_object()));
}

}  // namespace oneflow::python
