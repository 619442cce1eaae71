#include "oneflow/autograd/function.h"
#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/module.h"
#include "oneflow/bindings/node_object.h"

namespace oneflow::python {
namespace {

// Undefined wherever the tuple holds something else.
TensorList TensorsAmong(PyObject* tuple) {
  TensorList tensors;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(tuple); ++i) {
    PyObject* const item = PyTuple_GET_ITEM(tuple, i);
    tensors.push_back(IsTensor(item) ? TensorOf(item) : Tensor());
  }
  return tensors;
}

// Its Python object is the `ctx` that the user's methods get: see oneflow/autograd/function.py.
class PythonFunction final : public autograd::FunctionNode {
 public:
  std::string name() const override { return std::string(TypeName(context())); }

  // The results as a tuple, with each tensor replaced by the one that has its history.
  PyObject* Invoke(PyObject* args) {
    Pending call{.args = args};
    const TensorList arguments = TensorsAmong(args);
    call.needs_grad = Own(PyTuple_New(arguments.ssize()));
    for (size_t i = 0; i < arguments.size(); ++i) {
      PyTuple_SET_ITEM(call.needs_grad.get(), i,
                       ToPython(arguments[i] && arguments[i].requires_grad()));
    }
    pending_ = &call;
    TensorList tensors = Apply(arguments);
    Object results = Own(PyTuple_New(tensors.ssize()));
    for (size_t i = 0; i < tensors.size(); ++i) {
      Object result = tensors[i] ? Own(ToPython(std::move(tensors[i])))
                                 : Share(PyTuple_GET_ITEM(call.results.get(), i));
      PyTuple_SET_ITEM(results.get(), i, result.Leak());
    }
    return call.is_tuple ? results.Leak() : Py_NewRef(PyTuple_GET_ITEM(results.get(), 0));
  }

 private:
  // The Python values of the one forward call.
  struct Pending {
    PyObject* args;
    Object needs_grad;
    Object results;
    bool is_tuple = false;
  };

  PyObject* context() const { return static_cast<PyObject*>(host_object()); }

  TensorList RunForward(Declarations& declarations) override {
    Pending& call = *std::exchange(pending_, nullptr);
    const Object answer =
        Call(Attribute(context(), "_run_forward").get(), {call.args, call.needs_grad.get()});
    PyObject* result = nullptr;
    PyObject* dirty = nullptr;
    PyObject* constant = nullptr;
    PyObject* to_save = nullptr;
    int materialize = 0;
    if (!PyArg_ParseTuple(answer.get(), "OOOOp", &result, &dirty, &constant, &to_save,
                          &materialize))
      ThrowPythonError();
    declarations = {OptionalTensors(dirty), OptionalTensors(constant), OptionalTensors(to_save),
                    materialize != 0};
    call.is_tuple = PyTuple_Check(result);
    call.results = call.is_tuple ? Share(result) : Tuple({result});
    return TensorsAmong(call.results.get());
  }

  TensorList RunBackward(const TensorList& output_grads) override {
    const Object grads =
        Own(ToPython(std::vector<Tensor>(output_grads.begin(), output_grads.end())));
    return OptionalTensors(Call(Attribute(context(), "_run_backward").get(), {grads.get()}).get());
  }

  Pending* pending_ = nullptr;
};

PyObject* ApplyFunction(const Arguments& a) {
  Require<kTypeError>(PyTuple_Check(a.object(1)), "the arguments must be a tuple");
  const auto node = MakeRef<PythonFunction>();
  const Object context = NodeToPythonAs(a.object(0), *node);
  return Guard("apply", [&] { return node->Invoke(a.object(1)); });
}

constexpr Binding kBindings[] = {
    {kPrivate, "_apply_function(object context_class, object args) -> object",
     "Applies the custom Function that `context_class` stands for.", ApplyFunction},
};

}  // namespace

void DefineCustomFunctions(PyObject* module) { Define(module, kBindings); }

}  // namespace oneflow::python
