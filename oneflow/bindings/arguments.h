#pragma once

#include <forward_list>
#include <span>

#include "oneflow/bindings/convert.h"
#include "oneflow/bindings/signature.h"

namespace oneflow::python {

// A call as CPython hands it over.
struct RawCall {
  PyObject* self;  // Null unless it is a method's.
  std::span<PyObject* const> positional;
  PyObject* keyword_names;  // A tuple, or null.

  size_t num_keywords() const { return keyword_names ? PyTuple_GET_SIZE(keyword_names) : 0; }
  PyObject* keyword_name(size_t index) const { return PyTuple_GET_ITEM(keyword_names, index); }
  PyObject* keyword_value(size_t index) const {
    return positional.data()[positional.size() + index];
  }
};

// A call's arguments, borrowed, by their position in a signature. They are converted when read.
class Arguments {
 public:
  // Whether the call fits. It runs no Python code, and builds no message.
  bool Match(const Signature& signature, const RawCall& call);
  // Why the last Match failed.
  std::string Explain(const Signature& signature, const RawCall& call) const;
  // Whether a tensor that was matched has a `__torch_function__`.
  bool overridden() const { return overridden_; }

  // False for an argument that was left out, or is None where the signature has a `?`.
  bool has(size_t slot) const { return values_[slot] != nullptr; }
  PyObject* object(size_t slot) const { return values_[slot]; }
  // Undefined if it is absent.
  const Tensor& tensor(size_t slot) const {
    return has(slot) ? TensorOf(values_[slot]) : kNoTensor;
  }

  template <class T>
  T Get(size_t slot) const {
    if constexpr (std::same_as<T, ops::Operand>) {
      return IsPlainTensor(values_[slot]) ? TensorOf(values_[slot]) : OperandAt(slot);
    } else if constexpr (std::same_as<T, Dims>) {
      return slot == spread_slot_ ? SpreadDims() : FromPython<T>(values_[slot]);
    } else if constexpr (std::same_as<T, TensorList>) {
      return slot == spread_slot_ ? SpreadTensors() : FromPython<T>(values_[slot]);
    } else {
      return FromPython<T>(values_[slot]);
    }
  }
  template <class T>
  T Get(size_t slot, const T& fallback) const {
    return has(slot) ? Get<T>(slot) : fallback;
  }
  template <class T>
  std::optional<T> Optional(size_t slot) const {
    if (!has(slot)) return std::nullopt;
    return Get<T>(slot);
  }

  // The keywords dtype, layout, device, requires_grad, pin_memory, placement and sbp, which start
  // at `slot`. What they leave open is taken from `out`, if that is defined.
  ops::TensorOptions options(size_t slot, const Tensor& out = kNoTensor) const;
  // Applies those that are no options.
  Tensor WithFactoryFlags(size_t slot, Tensor result) const;

 private:
  enum class Fault : uint8_t { kTooMany, kUnknownKeyword, kRepeated, kMissing, kWrongType };

  bool Reject(Fault fault, size_t slot, PyObject* culprit = nullptr);
  // Whether a factory takes after a tensor, as `zeros_like` does.
  bool HasModel() const;
  bool PlaceKeywords(const Signature& signature, const RawCall& call);
  bool Accepts(ParamType type, PyObject* value);
  bool AcceptsItems(ParamType type, std::span<PyObject* const> items, size_t slot);
  ops::Operand OperandAt(size_t slot) const;
  Dims SpreadDims() const;
  TensorList SpreadTensors() const;

  static const Tensor kNoTensor;

  PyObject* values_[kMaxParams];
  std::span<PyObject* const> spread_;
  size_t spread_slot_;
  bool overridden_;
  Fault fault_;
  size_t fault_slot_;
  PyObject* culprit_;
  mutable std::forward_list<Tensor> arrays_;  // What operands that were NumPy arrays borrow.
};

}  // namespace oneflow::python
