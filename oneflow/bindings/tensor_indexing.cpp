#include "oneflow/bindings/convert.h"
#include "oneflow/bindings/errors.h"
#include "oneflow/bindings/numpy.h"
#include "oneflow/bindings/overrides.h"
#include "oneflow/bindings/tensor_data.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/subscript.h"

namespace oneflow::python {
namespace {

using Subscripts = SmallVector<ops::Subscript, 6>;

bool IsMask(DType dtype) { return dtype == DType::kBool || dtype == DType::kUInt8; }

ops::Subscript FromTensor(const Tensor& index) {
  // As an integer it selects, and so gives a view.
  if (index.rank() == 0 && !index.device().is_meta() && !IsMask(index.dtype()) &&
      !IsInexact(index.dtype()) && index.storage().is_readable()) {
    return ops::Item(index).To<int64_t>();
  }
  return index;
}

ops::Subscript ToSubscript(PyObject* index, Device device) {
  if (PyLong_CheckExact(index)) return FromPython<int64_t>(index);
  if (PySlice_Check(index)) {
    Py_ssize_t start = 0;
    Py_ssize_t stop = 0;
    Py_ssize_t step = 0;
    Check(PySlice_Unpack(index, &start, &stop, &step));
    return ops::SliceIndex{start, stop, step};
  }
  if (index == Py_None) return ops::NewAxis{};
  if (index == Py_Ellipsis) return ops::Ellipsis{};
  if (IsTensor(index)) return FromTensor(TensorOf(index));
  if (PyBool_Check(index) || IsArray(index) || IsNestedSequence(index)) {
    const DType dtype = InferDType(index);
    return TensorFromData(index, {IsMask(dtype) ? dtype : DType::kInt64, device});
  }
  if (PyIndex_Check(index)) return FromPython<int64_t>(index);
  Throw(PyUnicode_Check(index) ? kTypeError : kIndexError,
        {"expected an integer, a slice, None, ..., or indices or a mask in a tensor, array or "
         "list, but got ",
         TypeName(index)});
}

// As in PyTorch, a short list stands for a tuple if it holds anything that is not a plain index.
bool ActsAsTuple(PyObject* index) {
  constexpr Py_ssize_t kShort = 32;
  if (!PyList_Check(index) || PyList_GET_SIZE(index) >= kShort) return false;
  const std::span items(PySequence_Fast_ITEMS(index), PyList_GET_SIZE(index));
  return std::ranges::any_of(items, [](PyObject* item) {
    return item == Py_None || item == Py_Ellipsis || PySlice_Check(item) || IsTensor(item) ||
           PySequence_Check(item);
  });
}

Subscripts ToSubscripts(PyObject* index, Device device) {
  Subscripts subscripts;
  if (PyTuple_Check(index) || ActsAsTuple(index)) {
    for (Py_ssize_t i = 0; i < Py_SIZE(index); ++i) {
      subscripts.push_back(ToSubscript(Share(PySequence_Fast_GET_ITEM(index, i)).get(), device));
    }
  } else {
    subscripts.push_back(ToSubscript(index, device));
  }
  return subscripts;
}

PyObject* GetItem(PyObject* self, PyObject* index) {
  return Guard("__getitem__", [&] {
    const Tensor& input = TensorOf(self);
    if (Overrides(self) || (!PyLong_CheckExact(index) && HoldsOverride(index))) {
      return DispatchOverride("__getitem__", {self, index});
    }
    return ToPython(ops::GetItem(input, ToSubscripts(index, input.device())));
  });
}

int SetItem(PyObject* self, PyObject* index, PyObject* value) {
  return Guard("__setitem__", [&] {
    Require<kTypeError>(value != nullptr, "a tensor's elements cannot be deleted");
    if (Overrides(self) || HoldsOverride(index) || Overrides(value)) {
      Own(DispatchOverride("__setitem__", {self, index, value}));
      return 0;
    }
    const Tensor& input = TensorOf(self);
    const Subscripts subscripts = ToSubscripts(index, input.device());
    if (IsArray(value) || IsNestedSequence(value)) {
      ops::SetItem(input, subscripts, TensorFromData(value, ops::TensorOptions::Like(input)));
    } else if (IsTensor(value)) {
      ops::SetItem(input, subscripts, TensorOf(value));
    } else {
      Require<kTypeError>(IsNumber(value), "cannot assign ", TypeName(value), " to a tensor");
      Tensor unused;
      ops::SetItem(input, subscripts, ToOperand(value, unused));
    }
    return 0;
  });
}

Py_ssize_t Length(PyObject* self) {
  return Guard("len", [&]() -> Py_ssize_t {
    if (Overrides(self)) {
      const int64_t length = FromPython<int64_t>(Own(DispatchOverride("__len__", {self})).get());
      Require<kValueError>(length >= 0, "an override returned the length ", length);
      return length;
    }
    Require<kTypeError>(TensorOf(self).rank() > 0, "a 0-dim tensor has no length");
    return TensorOf(self).shape()[0];
  });
}

}  // namespace

void AddIndexingSlots(std::vector<PyType_Slot>& slots) {
  slots.insert(slots.end(), {Slot(Py_mp_subscript, GetItem), Slot(Py_mp_ass_subscript, SetItem),
                             Slot(Py_mp_length, Length)});
}

}  // namespace oneflow::python
