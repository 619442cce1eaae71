#include "oneflow/bindings/convert.h"

#include "oneflow/bindings/errors.h"
#include "oneflow/bindings/numpy.h"
#include "oneflow/ops/copy.h"

namespace oneflow::python {
namespace {

template <ErrorKind kOnOverflow>
int64_t ToInteger(PyObject* object) {
  if (!PyLong_Check(object)) [[unlikely]] {
    return ToInteger<kOnOverflow>(Own(PyNumber_Index(object)).get());
  }
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
  Require<kOnOverflow>(overflow == 0, "an integer is too large: it must fit in 64 bits");
  return value;
}

}  // namespace

bool IsIntegerLike(PyObject* object) {
  if (PyLong_Check(object)) return !PyBool_Check(object);
  if (!PyIndex_Check(object)) return false;
  return !IsTensor(object) || (TensorOf(object).rank() == 0 && IsInteger(TensorOf(object).dtype()));
}

bool IsNumber(PyObject* object) {
  return PyLong_Check(object) || PyFloat_Check(object) || PyComplex_Check(object) ||
         NumpyScalarCategory(object);
}

bool IsComplexNumber(PyObject* object) {
  return PyComplex_Check(object) || NumpyScalarCategory(object) == Category::kComplex;
}

bool IsScalarLike(PyObject* object) {
  if (PyFloat_CheckExact(object) || PyLong_Check(object)) return true;
  if (IsNumber(object)) return !IsComplexNumber(object);
  return IsTensor(object) && TensorOf(object).rank() == 0 && !TensorOf(object).requires_grad();
}

bool IsDTypeLike(PyObject* object) {
  return DTypeBox::Holds(object) || object == AsObject(&PyFloat_Type) ||
         object == AsObject(&PyLong_Type) || object == AsObject(&PyBool_Type) ||
         object == AsObject(&PyComplex_Type);
}

bool IsDeviceLike(PyObject* object) {
  return DeviceBox::Holds(object) || PyUnicode_Check(object) ||
         (PyLong_Check(object) && !PyBool_Check(object));
}

template <>
int64_t FromPython(PyObject* object) {
  return ToInteger<kValueError>(object);
}

int64_t SizeFromPython(PyObject* object) { return ToInteger<kTypeError>(object); }

template <>
double FromPython(PyObject* object) {
  const double value = PyFloat_AsDouble(object);
  if (value == -1 && PyErr_Occurred()) ThrowPythonError();
  return value;
}

template <>
Scalar FromPython(PyObject* object) {
  if (PyLong_Check(object)) {
    if (PyBool_Check(object)) return object == Py_True;
    int overflow = 0;
    const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow != 0) {
      Raise(PyExc_OverflowError, "an integer operand must fit in 64 bits; pass it as a float");
    }
    return value;
  }
  if (PyFloat_Check(object)) return PyFloat_AS_DOUBLE(object);
  if (IsTensor(object)) return ops::Item(TensorOf(object));
  const std::optional<Category> category = NumpyScalarCategory(object);
  if (!category || category == Category::kComplex)
    Fail<kTypeError>("expected a real number, but got ", TypeName(object));
  if (category == Category::kBool) return Check(PyObject_IsTrue(object)) != 0;
  if (category == Category::kFloating) return FromPython<double>(object);
  return FromPython<Scalar>(Own(PyNumber_Index(object)).get());
}

template <>
std::string_view FromPython(PyObject* object) {
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(object, &size);
  if (!text) ThrowPythonError();
  return {text, static_cast<size_t>(size)};
}

template <>
Dims FromPython(PyObject* object) {
  if (!IsListOrTuple(object)) return {SizeFromPython(object)};
  Dims dims;
  for (Py_ssize_t i = 0; i < Py_SIZE(object); ++i) {
    dims.push_back(SizeFromPython(Share(PySequence_Fast_GET_ITEM(object, i)).get()));
  }
  return dims;
}

TensorList OptionalTensors(PyObject* sequence) {
  const Object items = Own(PySequence_Tuple(sequence));
  TensorList tensors;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items.get()); ++i) {
    PyObject* const item = PyTuple_GET_ITEM(items.get(), i);
    tensors.push_back(item == Py_None ? Tensor() : RequireTensor(item));
  }
  return tensors;
}

const Tensor& RequireTensor(PyObject* object) {
  if (!IsTensor(object)) Fail<kTypeError>("expected a tensor, but got ", TypeName(object));
  return TensorOf(object);
}

template <>
TensorList FromPython(PyObject* object) {
  if (!IsListOrTuple(object)) Fail<kTypeError>("expected tensors, but got ", TypeName(object));
  TensorList tensors;
  tensors.reserve(Py_SIZE(object));
  for (Py_ssize_t i = 0; i < Py_SIZE(object); ++i) {
    tensors.push_back(RequireTensor(PySequence_Fast_GET_ITEM(object, i)));
  }
  return tensors;
}

template <>
DType FromPython(PyObject* object) {
  if (DTypeBox::Holds(object)) return DTypeBox::Of(object);
  if (object == AsObject(&PyFloat_Type)) return DType::kFloat64;
  if (object == AsObject(&PyLong_Type)) return DType::kInt64;
  if (object == AsObject(&PyComplex_Type)) return DType::kComplex128;
  Require<kTypeError>(object == AsObject(&PyBool_Type), "expected a dtype");
  return DType::kBool;
}

template <>
MemoryFormat FromPython(PyObject* object) {
  Require<kTypeError>(MemoryFormatBox::Holds(object), "expected a memory format");
  return MemoryFormatBox::Of(object);
}

template <>
Device FromPython(PyObject* object) {
  if (DeviceBox::Holds(object)) return DeviceBox::Of(object);
  if (PyUnicode_Check(object)) return Device::Parse(FromPython<std::string_view>(object));
  return Device::WithIndex(DeviceType::kCuda, FromPython<int64_t>(object));
}

template <>
Generator* FromPython(PyObject* object) {
  Require<kTypeError>(GeneratorBox::Holds(object), "expected a generator");
  return GeneratorBox::Of(object).get();
}

ops::Operand ToOperand(PyObject* object, Tensor& keep) {
  if (PyFloat_CheckExact(object)) return PyFloat_AS_DOUBLE(object);
  if (IsTensor(object)) return TensorOf(object);
  if (!PyLong_Check(object) && IsComplexNumber(object)) {
    const Py_complex value = PyComplex_AsCComplex(object);
    if (value.real == -1 && PyErr_Occurred()) ThrowPythonError();
    return ops::Operand::Complex(value.real, value.imag);
  }
  if (IsNumber(object)) return FromPython<Scalar>(object);
  keep = TensorFromArray(object);
  return keep;
}

PyObject* ToPython(const Scalar& value) {
  if (value.is_floating()) return PyFloat_FromDouble(value.To<double>());
  if (value.category() == Category::kBool) return ToPython(value.To<bool>());
  return ToPython(value.To<int64_t>());
}

PyObject* NumberToPython(const ops::Operand& number) {
  if (!IsComplex(number.dtype())) return ToPython(number.scalar());
  return PyComplex_FromDoubles(number.real().To<double>(), number.imaginary());
}

PyObject* ToPython(std::string_view text) {
  return PyUnicode_FromStringAndSize(text.data(), static_cast<Py_ssize_t>(text.size()));
}

PyObject* ToPython(std::vector<Tensor> tensors) {
  Object tuple = Own(PyTuple_New(std::ssize(tensors)));
  for (Py_ssize_t i = 0; i < std::ssize(tensors); ++i) {
    PyTuple_SET_ITEM(tuple.get(), i, Own(ToPython(std::move(tensors[i]))).Leak());
  }
  return tuple.Leak();
}

PyObject* ToPython(ops::TensorOrList result) {
  return std::visit([](auto& value) { return ToPython(std::move(value)); }, result);
}

}  // namespace oneflow::python
