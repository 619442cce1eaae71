#pragma once

#include <tuple>

#include "oneflow/bindings/binding.h"

// What generated bindings do with an op's results.
namespace oneflow::python {

using ops::Operand;

// The type `oneflow.return_types.<op>`.
class NamedTupleType {
 public:
  void Define(PyObject* module, const char* op, std::initializer_list<const char*> fields);

  template <class... Tensors>
  PyObject* Make(const std::tuple<Tensors...>& values) const {
    return std::apply([&](const auto&... tensors) { return MakeFrom({tensors...}); }, values);
  }

 private:
  PyObject* MakeFrom(TensorSpan values) const;

  PyTypeObject* type_ = nullptr;
};

// The `out=` form of an op with one result. `out`, if it is defined, sets the dtype over autocast.
inline Tensor ComputeInto(const Tensor& out, const auto& op) {
  if (!out) return op();
  const NoAutocastScope no_autocast;
  return ops::WriteOut(out, op());
}

// The `out=` form of an op with several results. `outs` is empty if there was no such argument.
template <class... Tensors>
std::tuple<Tensors...> WriteOuts(const TensorList& outs, std::tuple<Tensors...> results) {
  if (outs.empty()) return results;
  Require<kTypeError>(outs.size() == sizeof...(Tensors), "out must hold ", sizeof...(Tensors),
                      " tensors, but got ", outs.size());
  const Tensor* out = outs.begin();
  std::apply([&](auto&... result) { ((result = ops::WriteOut(*out++, result)), ...); }, results);
  return results;
}

// Turns `self` into `view`, a view of it, and returns it.
Tensor Rebound(const Tensor& self, const Tensor& view);

}  // namespace oneflow::python
