#include "oneflow/bindings/numpy.h"

#include <bit>

#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/module.h"
#include "oneflow/ops/copy.h"

namespace oneflow::python {
namespace {

PyObject* loaded_modules = nullptr;

struct NumpyTypes {
  PyTypeObject* array;
  PyTypeObject* boolean;
  PyTypeObject* integer;
  PyTypeObject* floating;
  PyTypeObject* complex;
};

// Null until something has imported NumPy.
const NumpyTypes* LoadedTypes() {
  static NumpyTypes types{};
  if (types.array) return &types;
  PyObject* const numpy = PyDict_GetItemString(loaded_modules, "numpy");
  if (!numpy || !PyModule_Check(numpy)) return nullptr;
  const auto find = [&](const char* name) {
    PyObject* const type = PyDict_GetItemString(PyModule_GetDict(numpy), name);
    return type && PyType_Check(type) ? reinterpret_cast<PyTypeObject*>(Py_NewRef(type)) : nullptr;
  };
  const NumpyTypes found{find("ndarray"), find("bool_"), find("integer"), find("floating"),
                         find("complexfloating")};
  if (!found.array || !found.boolean || !found.integer || !found.floating || !found.complex)
    return nullptr;
  types = found;
  return &types;
}

[[noreturn]] void FailOnDType(PyObject* object) {
  const Object name = Own(PyObject_Str(Attribute(object, "dtype").get()));
  Fail<kTypeError>("a tensor cannot hold NumPy's ", FromPython<std::string_view>(name.get()),
                   ": expected bool, uint8, a signed integer, float16, float32, float64, complex64 "
                   "or complex128");
}

// What the buffer protocol says of an array or a NumPy scalar.
class ArrayView {
 public:
  explicit ArrayView(PyObject* object) {
    if (PyObject_GetBuffer(object, &view_, PyBUF_RECORDS_RO) < 0) {
      // As for dates, which the protocol has no code for.
      if (!PyErr_ExceptionMatches(PyExc_ValueError)) ThrowPythonError();
      PyErr_Clear();
      FailOnDType(object);
    }
    format_ = view_.format ? view_.format : "B";
    const char foreign = std::endian::native == std::endian::little ? '>' : '<';
    swapped_ = format_.starts_with(foreign) && view_.itemsize > 1;
    format_.remove_prefix(std::min(format_.find_first_not_of("@=<>^"), format_.size()));
  }
  ArrayView(const ArrayView&) = delete;
  ArrayView& operator=(const ArrayView&) = delete;
  ~ArrayView() { PyBuffer_Release(&view_); }

  const Py_buffer* operator->() const { return &view_; }
  bool swapped() const { return swapped_; }
  bool is_wide_unsigned() const { return HasCode("HILQ"); }

  std::optional<DType> dtype() const {
    if (HasCode("?")) return DType::kBool;
    if (HasCode("B")) return DType::kUInt8;
    if (format_ == "Zf") return DType::kComplex64;
    if (format_ == "Zd") return DType::kComplex128;
    for (const DType dtype : {DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64,
                              DType::kFloat16, DType::kFloat32, DType::kFloat64}) {
      if (SizeOf(dtype) == view_.itemsize && HasCode(IsFloating(dtype) ? "efd" : "bhilq")) {
        return dtype;
      }
    }
    return std::nullopt;
  }
  // Whether they are whole, non-negative numbers of elements.
  bool has_tensor_strides() const {
    return std::all_of(view_.strides, view_.strides + view_.ndim, [&](Py_ssize_t stride) {
      return stride >= 0 && stride % view_.itemsize == 0;
    });
  }
  bool is_shareable() const {
    return dtype() && !swapped_ && !view_.readonly && has_tensor_strides() &&
           reinterpret_cast<uintptr_t>(view_.buf) % SizeOf(RealType(*dtype())) == 0;
  }

 private:
  bool HasCode(std::string_view codes) const {
    return format_.size() == 1 && codes.find(format_[0]) != codes.npos;
  }

  Py_buffer view_{};
  std::string_view format_;
  bool swapped_ = false;
};

// An array's memory. NumPy refuses to resize an array that something else refers to.
class ArrayBuffer final : public Buffer {
 public:
  ArrayBuffer(PyObject* array, void* data) : Buffer(data), array_(Py_NewRef(array)) {}
  ~ArrayBuffer() override { Host().release(array_); }

 private:
  PyObject* array_;
};

Tensor Adopt(PyObject* array, const ArrayView& view) {
  Require(view.is_shareable(), "the array's memory cannot be used, even after copying it");
  TensorMeta meta{{view->shape, view->shape + view->ndim}, {}, *view.dtype(), {}};
  for (int d = 0; d < view->ndim; ++d) meta.strides.push_back(view->strides[d] / view->itemsize);
  const int64_t nbytes = CheckedMul(CheckedExtent(meta.shape, meta.strides), view->itemsize);
  auto storage = MakeRef<Storage>(meta.device, nbytes, MakeRef<ArrayBuffer>(array, view->buf));
  return Tensor::OnStorage(std::move(storage), std::move(meta), 0);
}

Object CallNumpy(const char* function, std::initializer_list<PyObject*> args) {
  return Call(Import("numpy", function).get(), args);
}

Tensor CopyOfArray(PyObject* array, DType dtype) {
  const Object copy = CallNumpy("array", {array, Own(ToPython(NameOf(dtype))).get()});
  return Adopt(copy.get(), ArrayView(copy.get()));
}

PyObject* FromNumpy(const Arguments& a) {
  PyObject* const array = a.object(0);
  Require<kTypeError>(IsArray(array), "expected a NumPy array, but got ", TypeName(array));
  const ArrayView view(array);
  if (!view.dtype()) FailOnDType(array);
  Require<kValueError>(!view.swapped() && view.has_tensor_strides(),
                       "a tensor cannot share an array with negative or fractional strides, or "
                       "with another byte order. oneflow.tensor(array) copies it");
  return ToPython(TensorFromArray(array));
}

PyObject* FromBuffer(const Arguments& a) {
  Require<kValueError>(PyObject_CheckBuffer(a.object(0)) != 0,
                       "expected an object with the buffer protocol, but got ",
                       TypeName(a.object(0)));
  // While this lives, the object can be neither resized nor closed.
  const Object holder = Own(PyMemoryView_FromObject(a.object(0)));
  const Py_buffer& view = *PyMemoryView_GET_BUFFER(holder.get());
  const auto dtype = a.Get<DType>(1);
  const auto offset = a.Get<int64_t>(3, 0);
  const int64_t width = SizeOf(dtype);
  Require<kValueError>(PyBuffer_IsContiguous(&view, 'A') != 0, "the buffer must be contiguous");
  Require<kValueError>(offset >= 0 && offset < view.len, "the offset ", offset,
                       " is outside the buffer's ", view.len, " bytes");
  const int64_t room = view.len - offset;
  const auto wanted = a.Get<int64_t>(2, -1);
  Require<kValueError>(wanted < 0 ? room % width == 0 : wanted > 0 && wanted <= room / width,
                       "count=", wanted, " does not suit ", room, " bytes of ", dtype);
  const int64_t count = wanted < 0 ? room / width : wanted;
  std::byte* const start = static_cast<std::byte*>(view.buf) + offset;
  Ref<Storage> storage;
  if (view.readonly != 0 || reinterpret_cast<uintptr_t>(start) % width != 0) {
    storage = MakeRef<Storage>(Device{}, count * width);
    std::copy_n(start, count * width, storage->data());
  } else {
    storage = MakeRef<Storage>(Device{}, count * width, MakeRef<ArrayBuffer>(holder.get(), start));
  }
  Object tensor = Own(ToPython(Tensor::OnStorage(std::move(storage), {{count}, {1}, dtype}, 0)));
  if (a.Get<bool>(4, false)) Check(PyObject_SetAttrString(tensor.get(), "requires_grad", Py_True));
  return tensor.Leak();
}

PyObject* ToNumpy(const Arguments& a) {
  Tensor tensor = a.tensor(0).Detached();
  Require<kTypeError>(!tensor.device().is_meta() || a.Get<bool>(1, false),
                      "a tensor on the meta device has no data to become an array");
  const DType dtype = tensor.dtype() == DType::kBFloat16 ? DType::kFloat32 : tensor.dtype();
  tensor = ops::Cast(ops::Gathered(tensor), dtype);
  const Object shape = Own(ToTuple(tensor.shape()));
  const Object name = Own(ToPython(NameOf(dtype)));
  if (tensor.numel() == 0) return CallNumpy("empty", {shape.get(), name.get()}).Leak();
  RequireWithinStorage(tensor.storage(), tensor.meta(), tensor.offset());
  Dims strides = tensor.strides();
  for (int64_t& stride : strides) stride *= SizeOf(dtype);
  // The storage object exports the memory, and stays on as the array's base.
  const Object storage = Own(StorageBox::New(tensor.impl()->storage));
  const Object offset = Own(ToPython(tensor.offset() * SizeOf(dtype)));
  return CallNumpy("ndarray", {shape.get(), name.get(), storage.get(), offset.get(),
                               Own(ToTuple(strides)).get()})
      .Leak();
}

constexpr Binding kBindings[] = {
    {kFunction, "from_numpy(object ndarray) -> Tensor",
     "A tensor on the array's memory. An array that is read-only or misaligned is copied.",
     FromNumpy},
    {kFunction,
     "frombuffer(object buffer, *, DType dtype, int count=-1, int offset=0, "
     "bool requires_grad=False) -> Tensor",
     "A vector of `count` elements, or all, on a buffer's memory from byte `offset` on. A buffer "
     "that is read-only or misaligned is copied.",
     FromBuffer},
    {kMethod, "numpy(Tensor self, *, bool force=False) -> ndarray",
     "An array on this tensor's memory, which can then no longer be resized. bfloat16 gives a "
     "float32 copy, and a tensor on a GPU a copy, with or without `force`.",
     ToNumpy},
};

}  // namespace

bool IsArray(PyObject* object) {
  const NumpyTypes* types = PyObject_CheckBuffer(object) ? LoadedTypes() : nullptr;
  return types && PyObject_TypeCheck(object, types->array);
}

std::optional<Category> NumpyScalarCategory(PyObject* object) {
  const NumpyTypes* types = PyObject_CheckBuffer(object) ? LoadedTypes() : nullptr;
  if (!types) return std::nullopt;
  if (PyObject_TypeCheck(object, types->floating)) return Category::kFloating;
  if (PyObject_TypeCheck(object, types->integer)) return Category::kInteger;
  if (PyObject_TypeCheck(object, types->boolean)) return Category::kBool;
  if (PyObject_TypeCheck(object, types->complex)) return Category::kComplex;
  return std::nullopt;
}

DType DTypeOfNumpy(PyObject* object) {
  const ArrayView view(object);
  if (view.is_wide_unsigned()) return DType::kInt64;
  if (!view.dtype()) FailOnDType(object);
  return *view.dtype();
}

Tensor TensorFromArray(PyObject* array) {
  const ArrayView view(array);
  if (view.is_shareable()) return Adopt(array, view);
  Tensor copy = CopyOfArray(array, DTypeOfNumpy(array));
  if (view.is_wide_unsigned()) {
    // The copy is dense, so its elements can be read in any order.
    const std::span values(reinterpret_cast<const int64_t*>(copy.data()), copy.numel());
    Require<kValueError>(std::ranges::all_of(values, [](int64_t value) { return value >= 0; }),
                         "a uint64 array has a value that int64 cannot hold");
  }
  return copy;
}

void DefineNumpy(PyObject* module) {
  loaded_modules = Py_NewRef(PyImport_GetModuleDict());
  Define(module, kBindings);
}

}  // namespace oneflow::python
