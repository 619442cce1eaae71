#pragma once

#include <concepts>
#include <optional>

#include "oneflow/bindings/tensor_object.h"
#include "oneflow/ops/arguments.h"

// Values between Python and C++.
namespace oneflow::python {

enum class Layout : uint8_t { kStrided };

constexpr bool IsSigned(DType dtype) { return dtype != DType::kBool && dtype != DType::kUInt8; }

using DTypeBox = Box<DType>;
using LayoutBox = Box<Layout>;
using MemoryFormatBox = Box<MemoryFormat>;
using DeviceBox = Box<Device>;
using GeneratorBox = Box<Ref<Generator>>;
using StorageBox = Box<Ref<Storage>>;

// These tests run no Python code.

// An int other than a bool, an integer tensor with no dimensions, or anything with `__index__`.
bool IsIntegerLike(PyObject* object);
// A Python or NumPy bool, integer, float or complex number.
bool IsNumber(PyObject* object);
bool IsComplexNumber(PyObject* object);
// A real number, or a 0-dim tensor whose gradient would not be lost by reading it.
bool IsScalarLike(PyObject* object);
bool IsDTypeLike(PyObject* object);
bool IsDeviceLike(PyObject* object);

// Each checks its argument again, because a list may have changed since it was matched. They can
// run Python code, so the caller must hold a reference.
template <class T>
T FromPython(PyObject* object) = delete;
template <>
inline bool FromPython(PyObject* object) {
  return object == Py_True;
}
template <>
int64_t FromPython(PyObject* object);
template <>
double FromPython(PyObject* object);
template <>
Scalar FromPython(PyObject* object);
template <>
std::string_view FromPython(PyObject* object);
template <>
Dims FromPython(PyObject* object);
template <>
TensorList FromPython(PyObject* object);
template <>
DType FromPython(PyObject* object);
template <>
MemoryFormat FromPython(PyObject* object);
template <>
Device FromPython(PyObject* object);
template <>
Generator* FromPython(PyObject* object);

// One entry of a list of sizes or dimensions.
int64_t SizeFromPython(PyObject* object);
const Tensor& RequireTensor(PyObject* object);
// A sequence of tensors and Nones, which become undefined tensors.
TensorList OptionalTensors(PyObject* sequence);

// For a tensor, a number or an array. An array becomes a tensor in `keep`, which the result
// borrows.
ops::Operand ToOperand(PyObject* object, Tensor& keep);

template <std::integral T>
PyObject* ToPython(T value) {
  if constexpr (std::same_as<T, bool>) {
    return Py_NewRef(value ? Py_True : Py_False);
  } else if constexpr (std::is_signed_v<T>) {
    return PyLong_FromLongLong(value);
  } else {
    return PyLong_FromUnsignedLongLong(value);
  }
}
PyObject* ToPython(const Scalar& value);
PyObject* NumberToPython(const ops::Operand& number);
PyObject* ToPython(std::string_view text);
PyObject* ToPython(DType dtype);
PyObject* ToPython(Layout layout);
PyObject* ToPython(MemoryFormat format);
inline PyObject* ToPython(Device device) { return DeviceBox::New(device); }
// A tuple.
PyObject* ToPython(std::vector<Tensor> tensors);
PyObject* ToPython(ops::TensorOrList result);
template <class T>
PyObject* ToPython(const std::optional<T>& value) {
  return value ? ToPython(*value) : None();
}
template <class... Values>
PyObject* TupleOf(const Values&... values) {
  return Tuple({Own(ToPython(values)).get()...}).Leak();
}
PyObject* ToTuple(const Dims& dims);
PyObject* ToSize(const Dims& dims);
bool IsSize(PyObject* object);

}  // namespace oneflow::python
