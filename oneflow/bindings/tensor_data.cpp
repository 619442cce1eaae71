#include "oneflow/bindings/tensor_data.h"

#include "oneflow/autograd/variable.h"
#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/device.h"
#include "oneflow/bindings/global.h"
#include "oneflow/bindings/module.h"
#include "oneflow/bindings/numpy.h"
#include "oneflow/ops/complex.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::python {
namespace {

bool IsText(PyObject* object) { return PyUnicode_Check(object) || PyBytes_Check(object); }

// Checks the bounds, since reading an earlier item may have shortened the sequence.
Object ItemAt(PyObject* sequence, Py_ssize_t index) {
  return Own(PySequence_GetItem(sequence, index));
}

// The shape that the first item at each depth implies.
Dims LeadingShape(PyObject* data) {
  Require<kTypeError>(!IsText(data), "expected numbers, but got ", TypeName(data));
  Dims shape;
  Object item = Share(data);
  while (IsNestedSequence(item.get())) {
    Require<kValueError>(shape.ssize() < kMaxRank, "the data is nested more than ", kMaxRank,
                         " deep, or contains itself");
    shape.push_back(Check(PySequence_Size(item.get())));
    if (shape.back() == 0) return shape;
    item = ItemAt(item.get(), 0);
  }
  Require<kValueError>(!IsText(item.get()), "expected numbers, but got ", TypeName(item.get()));
  if (IsArray(item.get())) {
    const Dims inner = FromPython<Dims>(Attribute(item.get(), "shape").get());
    shape.append(inner.begin(), inner.end());
  }
  return shape;
}

// Visits the numbers and arrays in the data in row-major order, and checks that it has the shape.
template <class Visitor>
void Walk(PyObject* data, const Dims& shape, size_t depth, Visitor& visitor) {
  const bool at_leaf = depth == shape.size();
  if (at_leaf && (PyFloat_CheckExact(data) || PyLong_Check(data))) {
    visitor.VisitNumber(data);
  } else if (IsArray(data)) {
    visitor.VisitArray(data, Dims(shape.begin() + depth, shape.end()));
  } else if (at_leaf) {
    Require<kTypeError>(!IsNestedSequence(data), "expected a number at depth ", depth, ", but got ",
                        TypeName(data));
    visitor.VisitNumber(data);
  } else {
    const Object rows = IsTensor(data) ? Call(Attribute(data, "tolist").get(), {}) : Share(data);
    Require<kTypeError>(IsNestedSequence(rows.get()), "expected a sequence at depth ", depth,
                        ", but got ", TypeName(data));
    const Py_ssize_t length = Check(PySequence_Size(rows.get()));
    Require<kValueError>(length == shape[depth], "expected a sequence of length ", shape[depth],
                         " at depth ", depth, ", but got one of length ", length);
    Check(PyErr_CheckSignals());
    for (Py_ssize_t i = 0; i < length; ++i) {
      Walk(ItemAt(rows.get(), i).get(), shape, depth + 1, visitor);
    }
  }
}

struct DTypeInference {
  std::optional<DType> result;

  void Add(DType dtype) {
    result = result && result != dtype ? PromoteTypes(*result, dtype) : dtype;
  }
  void VisitArray(PyObject* array, const Dims&) { Add(DTypeOfNumpy(array)); }
  void VisitNumber(PyObject* number) {
    if (PyLong_Check(number)) {
      Add(PyBool_Check(number) ? DType::kBool : DType::kInt64);
    } else if (NumpyScalarCategory(number)) {
      Add(DTypeOfNumpy(number));
    } else if (PyFloat_Check(number)) {
      Add(DefaultDType());
    } else if (PyComplex_Check(number)) {
      Add(ComplexType(DefaultDType()));
    } else {
      Require<kTypeError>(!IsText(number), "expected numbers, but got ", TypeName(number));
      Require(IsTensor(number), "cannot infer a dtype from ", TypeName(number));
      Add(TensorOf(number).dtype());
    }
  }
};

class Filler {
 public:
  explicit Filler(const Tensor& result) : dtype_(result.dtype()), next_(result.data()) {}

  void VisitArray(PyObject* array, const Dims& shape) {
    const Tensor source = TensorFromArray(array);
    Require<kValueError>(source.shape() == shape, "expected an array of shape ", shape,
                         ", but got one of shape ", source.shape());
    const Tensor block = ops::Contiguous(ops::Cast(source, dtype_));
    next_ = std::copy_n(block.data(), block.numel() * SizeOf(dtype_), next_);
  }
  void VisitNumber(PyObject* number) {
    if (IsComplex(dtype_)) {
      const ops::Operand value = ReadComplex(number);
      Append(value.real(), RealType(dtype_));
      Append(value.imaginary(), RealType(dtype_));
      return;
    }
    const Scalar value = Read(number);
    if (IsInteger(dtype_)) value.RequireFits(dtype_);
    Append(value, dtype_);
  }

 private:
  void Append(const Scalar& value, DType dtype) {
    value.Store(next_, dtype);
    next_ += SizeOf(dtype);
  }
  ops::Operand ReadComplex(PyObject* number) const {
    Tensor unused;
    if (IsComplexNumber(number)) return ToOperand(number, unused);
    if (IsTensor(number) && TensorOf(number).numel() == 1) return ops::NumberOf(TensorOf(number));
    return Read(number);
  }
  Scalar Read(PyObject* number) const {
    if (PyFloat_CheckExact(number)) return PyFloat_AS_DOUBLE(number);
    if (!PyLong_Check(number) && IsTensor(number)) {
      Require<kValueError>(TensorOf(number).numel() == 1,
                           "a tensor in a list must have one element, but its shape is ",
                           TensorOf(number).shape(), ". Join tensors with stack()");
      return ops::Item(TensorOf(number));
    }
    Require<kTypeError>(PyLong_Check(number) || !IsComplexNumber(number), "a ", dtype_,
                        " tensor cannot hold a complex number");
    if (IsInteger(dtype_) && PyIndex_Check(number) &&
        NumpyScalarCategory(number) != Category::kBool) {
      return FromPython<int64_t>(number);
    }
    return FromPython<double>(number);
  }

  DType dtype_;
  std::byte* next_;
};

DType InferDType(PyObject* data, const Dims& shape) {
  if (PyRange_Check(data) && shape[0] > 0) return DType::kInt64;
  DTypeInference inference;
  Walk(data, shape, 0, inference);
  return inference.result.value_or(DefaultDType());
}

Tensor FromSequence(PyObject* data, const ops::TensorOptions& options) {
  const Dims shape = LeadingShape(data);
  CheckedNumel(shape);
  const DType dtype = options.dtype ? *options.dtype : InferDType(data, shape);
  const Tensor result = Tensor::Allocate({shape, ContiguousStrides(shape), dtype, {}});
  Filler filler(result);
  Walk(data, shape, 0, filler);
  return ops::To(result, options);
}

PyObject* CopyData(const Arguments& a) {
  PyObject* const data = a.object(0);
  const bool has_model = IsTensor(data) && TensorOf(data).device().is_global();
  const ops::TensorOptions options{
      a.Optional<DType>(1),
      FactoryDevice(a.object(5), a.object(6), a.Optional<Device>(2), has_model)};
  Tensor result;
  if (IsTensor(data) || IsArray(data)) {
    result = ops::To(TensorFromData(data, {}).Detached(), options, std::nullopt, /*copy=*/true);
  } else {
    result = FromSequence(data, options);
  }
  result = SpreadNew(result, a.object(6), a.Optional<Device>(2), has_model);
  if (a.Get<bool>(4, false)) result = ops::Pinned(result);
  if (a.Get<bool>(3, false)) autograd::SetRequiresGrad(result, true);
  return ToPython(std::move(result));
}

constexpr Binding kBindings[] = {
    {kFunction,
     "tensor(object data, *, DType? dtype=None, Device? device=None, bool requires_grad=False, "
     "bool pin_memory=False, object? placement=None, object? sbp=None) -> Tensor",
     "A new tensor with a copy of a number, a nested sequence, an array or a tensor.", CopyData},
    {kFunction, "as_tensor(object data, DType? dtype=None, Device? device=None) -> Tensor",
     "Like `tensor`, but shares the memory of an array or a tensor if it can, and keeps history.",
     [](const Arguments& a) {
       const auto device = a.has(2) ? a.Optional<Device>(2) : DefaultDevice();
       return ToPython(TensorFromData(a.object(0), {a.Optional<DType>(1), device}));
     }},
};

// The legacy constructor's result, which has no Python object yet.
Tensor ConstructFrom(PyObject* args, std::optional<Device> device) {
  const ops::TensorOptions options{DefaultDType(), device};
  if (PyTuple_GET_SIZE(args) == 0) return ops::Empty({0}, options);
  PyObject* const first = PyTuple_GET_ITEM(args, 0);
  if (PyTuple_GET_SIZE(args) > 1) return ops::Empty(FromPython<Dims>(args), options);
  if (IsTensor(first)) return ops::Alias(ops::To(TensorOf(first), {std::nullopt, device}));
  if (IsArray(first) || (IsNestedSequence(first) && !IsSize(first))) {
    return TensorFromData(first, options);
  }
  Require<kTypeError>(IsSize(first) || IsIntegerLike(first),
                      "expected sizes, a sequence, an array or a tensor, but got ",
                      TypeName(first));
  return ops::Empty(FromPython<Dims>(first), options);
}

}  // namespace

bool IsNestedSequence(PyObject* object) {
  if (IsListOrTuple(object)) return true;
  return PySequence_Check(object) && !IsText(object) && !IsTensor(object) && !IsArray(object);
}

DType InferDType(PyObject* data) { return InferDType(data, LeadingShape(data)); }

Tensor TensorFromData(PyObject* data, const ops::TensorOptions& options) {
  if (IsTensor(data)) return ops::To(TensorOf(data), options);
  return IsArray(data) ? ops::To(TensorFromArray(data), options) : FromSequence(data, options);
}

PyObject* ConstructTensor(PyTypeObject* type, PyObject* args, PyObject* kwargs) {
  return Guard("Tensor", [&] {
    PyObject* const given = kwargs ? PyDict_GetItemString(kwargs, "device") : nullptr;
    Require<kTypeError>(!kwargs || PyDict_GET_SIZE(kwargs) == (given ? 1 : 0),
                        "the only keyword is 'device'. For a dtype, use oneflow.tensor");
    std::optional<Device> device;
    if (given && given != Py_None) device = FromPython<Device>(Share(given).get());
    return ToPythonAs(AsObject(type), ConstructFrom(args, device));
  });
}

void DefineTensorData(PyObject* module) { Define(module, kBindings); }

}  // namespace oneflow::python
