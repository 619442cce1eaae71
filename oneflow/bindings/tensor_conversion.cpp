#include "oneflow/base/machine.h"
#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/module.h"
#include "oneflow/bindings/overrides.h"
#include "oneflow/ops/complex.h"
#include "oneflow/ops/copy.h"

namespace oneflow::python {
namespace {

PyObject* ToLists(const std::byte* element, const TensorMeta& meta, size_t dim) {
  if (dim == meta.shape.size()) {
    if (!IsComplex(meta.dtype)) return ToPython(Scalar::Load(element, meta.dtype));
    const DType part = RealType(meta.dtype);
    return PyComplex_FromDoubles(Scalar::Load(element, part).To<double>(),
                                 Scalar::Load(element + SizeOf(part), part).To<double>());
  }
  Check(PyErr_CheckSignals());
  Object list = Own(PyList_New(meta.shape[dim]));
  const int64_t step = meta.strides[dim] * SizeOf(meta.dtype);
  for (int64_t i = 0; i < meta.shape[dim]; ++i) {
    PyList_SET_ITEM(list.get(), i, Own(ToLists(element + i * step, meta, dim + 1)).Leak());
  }
  return list.Leak();
}

// An expanded or empty tensor can stand for more objects than fit in memory, and Python would
// allocate them one by one until the kernel ended the process.
void RequireRoomForLists(const Dims& shape) {
  constexpr double kWorthChecking = 1 << 24;
  double items = 1;
  for (size_t d = 0; d < shape.size() && shape[d] > 0; ++d) items *= static_cast<double>(shape[d]);
  Require<ErrorKind::kOutOfMemory>(
      items < kWorthChecking || items * sizeof(PyObject*) < static_cast<double>(AvailableMemory()),
      "lists of the shape ", shape, " do not fit in memory");
}

PyObject* ToList(const Arguments& a) {
  const Tensor tensor = ops::Gathered(a.tensor(0).Detached());
  RequireRoomForLists(tensor.shape());
  const std::byte* const first = tensor.data();
  // Making objects can run finalizers, which could resize the storage.
  const Ref<Buffer> buffer = tensor.storage().buffer();
  return ToLists(first, tensor.meta(), 0);
}

// The three forms of `to` differ in what names the target. After it come non_blocking, copy and
// memory_format.
struct Target {
  ops::TensorOptions options;
  size_t next_slot;
};

Target ByDevice(const Arguments& a, size_t slot) {
  return {{a.Optional<DType>(slot + 1), a.Optional<Device>(slot)}, slot + 2};
}
Target ByDType(const Arguments& a, size_t slot) { return {{a.Get<DType>(slot)}, slot + 1}; }
Target ByTensor(const Arguments& a, size_t slot) {
  return {ops::TensorOptions::Like(a.tensor(slot)), slot + 1};
}

template <Target (*kReadTarget)(const Arguments&, size_t)>
PyObject* To(const Arguments& a) {
  const auto [options, slot] = kReadTarget(a, 1);
  const auto convert = a.Get<bool>(slot, false) ? ops::ToWithoutWaiting : ops::To;
  return ToPython(convert(a.tensor(0), options, a.Optional<MemoryFormat>(slot + 2),
                          a.Get<bool>(slot + 1, false)));
}

template <Target (*kReadTarget)(const Arguments&, size_t)>
PyObject* ParseTo(const Arguments& a) {
  const auto [options, slot] = kReadTarget(a, 0);
  Require(!a.has(slot + 1), "a module's to() takes no 'copy' argument");
  return TupleOf(options.device, options.dtype, a.Get<bool>(slot, false),
                 a.Optional<MemoryFormat>(slot + 2));
}

template <DType kDType>
PyObject* CastTo(const Arguments& a) {
  return ToPython(ops::To(a.tensor(0), {kDType}, a.Optional<MemoryFormat>(1)));
}

PyObject* ToCuda(const Arguments& a) {
  const Device device =
      a.Get<Device>(1, a.tensor(0).device().type == DeviceType::kCuda ? a.tensor(0).device()
                                                                      : Device{DeviceType::kCuda});
  Require(device.type == DeviceType::kCuda, "expected a cuda device, but got ", device);
  const auto convert = a.Get<bool>(2, false) ? ops::ToWithoutWaiting : ops::To;
  return ToPython(convert(a.tensor(0), {std::nullopt, device}, a.Optional<MemoryFormat>(3), false));
}

#define ONEFLOW_TO_TAIL \
  "bool non_blocking=False, bool copy=False, *, MemoryFormat? memory_format=None) -> "
#define ONEFLOW_CAST_TAIL "(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor"

constexpr const char* kParseToDoc =
    "The device, dtype, non_blocking and memory format that `to` reads.";

constexpr Binding kBindings[] = {
    {kMethod, "item(Tensor self) -> number", "The only element, as a Python number.",
     [](const Arguments& a) { return NumberToPython(ops::NumberOf(a.tensor(0))); }},
    {kMethod, "__complex__(Tensor self) -> complex", "The only element, as a complex number.",
     [](const Arguments& a) {
       const ops::Operand number = ops::NumberOf(a.tensor(0));
       return PyComplex_FromDoubles(number.real().To<double>(), number.imaginary());
     }},
    {kMethod, "tolist(Tensor self) -> list",
     "The elements in nested lists; a number for a 0-dim tensor.", ToList},
    {kMethod, "to(Tensor self, Device? device=None, DType? dtype=None, " ONEFLOW_TO_TAIL "Tensor",
     "Converts differentiably. Unless `copy` is set, a tensor that needs no change is returned "
     "itself. With `non_blocking`, a copy between the host and a GPU may return before it is done.",
     To<ByDevice>},
    {kMethod, "to(Tensor self, DType dtype, " ONEFLOW_TO_TAIL "Tensor", "Converts to a dtype.",
     To<ByDType>},
    {kMethod, "to(Tensor self, Tensor other, " ONEFLOW_TO_TAIL "Tensor",
     "Converts to the dtype and device of `other`.", To<ByTensor>},
    {kPrivate, "_parse_to(Device? device=None, DType? dtype=None, " ONEFLOW_TO_TAIL "tuple",
     kParseToDoc, ParseTo<ByDevice>},
    {kPrivate, "_parse_to(DType dtype, " ONEFLOW_TO_TAIL "tuple", kParseToDoc, ParseTo<ByDType>},
    {kPrivate, "_parse_to(Tensor tensor, " ONEFLOW_TO_TAIL "tuple", kParseToDoc, ParseTo<ByTensor>},
    {kMethod, "cpu" ONEFLOW_CAST_TAIL, "`to(\"cpu\")`.",
     [](const Arguments& a) {
       return ToPython(ops::To(a.tensor(0), {std::nullopt, Device{}}, a.Optional<MemoryFormat>(1)));
     }},
    {kMethod,
     "cuda(Tensor self, Device? device=None, bool non_blocking=False, *, "
     "MemoryFormat? memory_format=None) -> Tensor",
     "`to(\"cuda\")`, except that a tensor on a GPU stays there by default.", ToCuda},
    {kMethod, "bool" ONEFLOW_CAST_TAIL, "`to(bool)`.", CastTo<DType::kBool>},
    {kMethod, "byte" ONEFLOW_CAST_TAIL, "`to(uint8)`.", CastTo<DType::kUInt8>},
    {kMethod, "char" ONEFLOW_CAST_TAIL, "`to(int8)`.", CastTo<DType::kInt8>},
    {kMethod, "short" ONEFLOW_CAST_TAIL, "`to(int16)`.", CastTo<DType::kInt16>},
    {kMethod, "int" ONEFLOW_CAST_TAIL, "`to(int32)`.", CastTo<DType::kInt32>},
    {kMethod, "long" ONEFLOW_CAST_TAIL, "`to(int64)`.", CastTo<DType::kInt64>},
    {kMethod, "half" ONEFLOW_CAST_TAIL, "`to(float16)`.", CastTo<DType::kFloat16>},
    {kMethod, "bfloat16" ONEFLOW_CAST_TAIL, "`to(bfloat16)`.", CastTo<DType::kBFloat16>},
    {kMethod, "float" ONEFLOW_CAST_TAIL, "`to(float32)`.", CastTo<DType::kFloat32>},
    {kMethod, "double" ONEFLOW_CAST_TAIL, "`to(float64)`.", CastTo<DType::kFloat64>},
    {kMethod, "cfloat" ONEFLOW_CAST_TAIL, "`to(complex64)`.", CastTo<DType::kComplex64>},
    {kMethod, "cdouble" ONEFLOW_CAST_TAIL, "`to(complex128)`.", CastTo<DType::kComplex128>},
};

Scalar OnlyElement(PyObject* self) {
  const Tensor& tensor = TensorOf(self);
  Require<kValueError>(tensor.numel() == 1,
                       "only a tensor with one element is a number, but the shape is ",
                       tensor.shape());
  return ops::Item(tensor);
}

int AsBool(PyObject* self) {
  return Guard("bool", [&] {
    if (Overrides(self)) return PyObject_IsTrue(Own(DispatchOverride("__bool__", {self})).get());
    const Tensor& tensor = TensorOf(self);
    Require(tensor.numel() == 1, "the truth value of a tensor with ", tensor.numel(),
            " elements is ambiguous. Use any() or all()");
    const ops::Operand number = ops::NumberOf(tensor);
    return static_cast<int>(number.real().To<bool>() || number.imaginary() != 0);
  });
}

PyObject* AsInt(PyObject* self) {
  return Guard("int", [&] {
    if (Overrides(self)) return DispatchOverride("__int__", {self});
    const Scalar value = OnlyElement(self);
    return value.is_floating() ? PyLong_FromDouble(value.To<double>())
                               : ToPython(value.To<int64_t>());
  });
}

PyObject* AsFloat(PyObject* self) {
  return Guard("float", [&] {
    if (Overrides(self)) return DispatchOverride("__float__", {self});
    return PyFloat_FromDouble(OnlyElement(self).To<double>());
  });
}

PyObject* AsIndex(PyObject* self) {
  return Guard("__index__", [&] {
    if (Overrides(self)) return DispatchOverride("__index__", {self});
    const Tensor& tensor = TensorOf(self);
    Require<kTypeError>(tensor.numel() == 1 && !IsInexact(tensor.dtype()),
                        "only one integer is an index, but got a ", tensor.dtype(),
                        " tensor of shape ", tensor.shape());
    return ToPython(ops::Item(tensor).To<int64_t>());
  });
}

}  // namespace

void AddNumberSlots(std::vector<PyType_Slot>& slots) {
  slots.insert(slots.end(), {Slot(Py_nb_bool, AsBool), Slot(Py_nb_int, AsInt),
                             Slot(Py_nb_float, AsFloat), Slot(Py_nb_index, AsIndex)});
}

void DefineTensorConversion(PyObject* module) { Define(module, kBindings); }

}  // namespace oneflow::python
