#include "oneflow/autograd/variable.h"
#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/module.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"

namespace oneflow::python {
namespace {

Storage& StorageOf(PyObject* object) { return *StorageBox::Of(object); }

PyObject* Address(const void* pointer) { return ToPython(reinterpret_cast<uintptr_t>(pointer)); }

// Any layout can be put over what this returns, so it must be in plain order.
Ref<Storage> PlainStorage(const Tensor& tensor) {
  tensor.storage().buffer();
  return tensor.impl()->storage;
}

constexpr Binding kConstructor[] = {
    {kPrivate, "UntypedStorage(int nbytes=0, Device? device=None) -> UntypedStorage", "",
     [](const Arguments& a) {
       const Device device = ResolveDevice(a.Get<Device>(1, {}));
       return StorageBox::New(MakeRef<Storage>(device, a.Get<int64_t>(0, 0)));
     }},
};

PyObject* NumBytes(const Arguments& a) { return ToPython(StorageOf(a.object(0)).nbytes()); }

PyObject* CopyTo(const Arguments& a, Device device) {
  const Ref<Storage>& storage = StorageBox::Of(a.object(0));
  const Tensor bytes = Tensor::OnStorage(storage, {{storage->nbytes()}, {1}, DType::kUInt8}, 0);
  Ref<Storage> copy = PlainStorage(ops::To(bytes, {std::nullopt, device}));
  return copy.get() == storage.get() ? Py_NewRef(a.object(0)) : StorageBox::New(std::move(copy));
}

constexpr Binding kStorageMethods[] = {
    {kMethod, "to(Storage self, *, Device device) -> UntypedStorage",
     "A copy on `device`, or itself if it is there.",
     [](const Arguments& a) { return CopyTo(a, a.Get<Device>(1)); }},
    {kMethod, "cpu(Storage self) -> UntypedStorage", "`to(device=\"cpu\")`.",
     [](const Arguments& a) { return CopyTo(a, {}); }},
    {kMethod, "cuda(Storage self, Device? device=None) -> UntypedStorage",
     "`to` a GPU, by default the current one.",
     [](const Arguments& a) {
       const Device device = a.Get<Device>(1, {DeviceType::kCuda});
       Require(device.type == DeviceType::kCuda, "expected a cuda device, but got ", device);
       return CopyTo(a, device);
     }},
    {kMethod, "untyped(Storage self) -> UntypedStorage", "Itself.",
     [](const Arguments& a) { return Py_NewRef(a.object(0)); }},
    {kMethod, "nbytes(Storage self) -> int", "The number of bytes.", NumBytes},
    {kMethod, "size(Storage self) -> int", "The number of bytes.", NumBytes},
    {kMethod, "data_ptr(Storage self) -> int", "The address of the first byte; 0 if there is none.",
     [](const Arguments& a) {
       Storage& storage = StorageOf(a.object(0));
       storage.CountWrite();
       return Address(storage.device().is_meta() || storage.nbytes() == 0 ? nullptr
                                                                          : storage.data());
     }},
    {kMethod, "resize_(Storage self, int size) -> UntypedStorage",
     "Changes the number of bytes, keeping the leading ones.",
     [](const Arguments& a) {
       StorageOf(a.object(0)).Resize(a.Get<int64_t>(1));
       return Py_NewRef(a.object(0));
     }},
};

constexpr Property kStorageProperties[] = {
    {"device", "Where the bytes lie.",
     [](PyObject* self) { return ToPython(StorageOf(self).device()); }},
    {"_cdata", "A number that tells this storage from all others alive.",
     [](PyObject* self) { return Address(&StorageOf(self)); }},
};

Py_ssize_t Length(PyObject* self) { return StorageOf(self).nbytes(); }

PyObject* Subscript(PyObject* self, PyObject* index) {
  return Guard("UntypedStorage", [&] {
    return Call(Import("oneflow._storages", "subscript").get(), {self, index}).Leak();
  });
}

PyObject* Repr(PyObject* self) {
  return Guard("repr", [&] {
    const Storage& storage = StorageOf(self);
    return ToPython(Join(
        {"<oneflow.UntypedStorage of ", storage.nbytes(), " bytes on ", storage.device(), ">"}));
  });
}

int GetBuffer(PyObject* self, Py_buffer* view, int flags) {
  view->obj = nullptr;
  return Guard("memoryview", [&] {
    Storage& storage = StorageOf(self);
    Require<kTypeError>(storage.device() == Device{}, "the storage is on ", storage.device());
    return PyBuffer_FillInfo(view, self, storage.Export(), storage.nbytes(), /*readonly=*/0, flags);
  });
}

PyObject* SetTo(const Arguments& a, const Tensor& source) {
  autograd::SetStorage(a.tensor(0), source);
  return Py_NewRef(a.object(0));
}

// Slots 2 to 4 hold the offset, size and stride. The storage grows if they reach past its end.
PyObject* SetToLayout(const Arguments& a, Ref<Storage> storage, int64_t base_offset) {
  const int64_t offset = CheckedAdd(base_offset, a.Get<int64_t>(2));
  TensorMeta meta{a.Get<Dims>(3), {}, a.tensor(0).dtype()};
  if (a.has(4)) meta.strides = a.Get<Dims>(4);
  if (meta.strides.empty()) meta.strides = ContiguousStrides(meta.shape);
  Require(storage->device() == a.tensor(0).device(), "the tensor is on ", a.tensor(0).device(),
          ", but the storage is on ", storage->device());
  // Leaves nothing wrong with the layout but its reach.
  RequireWithinStorage(Storage({DeviceType::kMeta}, INT64_MAX), meta, offset);
  const int64_t extent = CheckedExtent(meta.shape, meta.strides);
  const int64_t end = (offset + extent) * SizeOf(meta.dtype);
  if (extent > 0 && end > storage->nbytes()) storage->Resize(end);
  return SetTo(a, Tensor::OnStorage(std::move(storage), std::move(meta), offset));
}

PyObject* SetToWholeStorage(const Arguments& a) {
  const Ref<Storage>& storage = StorageBox::Of(a.object(1));
  const DType dtype = a.tensor(0).dtype();
  return SetTo(a, Tensor::OnStorage(storage, {{storage->nbytes() / SizeOf(dtype)}, {1}, dtype}, 0));
}

PyObject* SetToPartOfTensor(const Arguments& a) {
  const Tensor& source = a.tensor(1);
  Require(source.is_contiguous() && source.dtype() == a.tensor(0).dtype(),
          "the source must be a contiguous ", a.tensor(0).dtype(), " tensor");
  return SetToLayout(a, PlainStorage(source), source.offset());
}

PyObject* ResizeTo(const Arguments& a, const Dims& shape, MemoryFormat format) {
  autograd::Resize(a.tensor(0), shape, format);
  return Py_NewRef(a.object(0));
}

PyObject* ResizeAs(const Arguments& a) {
  const TensorMeta like = a.tensor(1).meta();
  const auto format = a.Get<MemoryFormat>(2, MemoryFormat::kContiguous);
  return ResizeTo(
      a, like.shape,
      format == MemoryFormat::kPreserve ? SuggestedFormat(like.shape, like.strides) : format);
}

constexpr Binding kTensorMethods[] = {
    {kMethod, "untyped_storage(Tensor self) -> UntypedStorage",
     "The bytes that this tensor shares with its views.",
     [](const Arguments& a) { return StorageBox::New(PlainStorage(a.tensor(0))); }},
    {kMethod, "data_ptr(Tensor self) -> int",
     "The address of the first element; 0 if there is none.",
     [](const Arguments& a) {
       const Tensor& tensor = a.tensor(0);
       // Whoever gets the address may write through it.
       tensor.storage().CountWrite();
       return Address(tensor.device().is_meta() || tensor.numel() == 0 ? nullptr : tensor.data());
     }},
    {kMethod, "_is_packed(Tensor self) -> bool", "Whether the storage is in channel blocks.",
     [](const Arguments& a) { return ToPython(a.tensor(0).storage().packing() != nullptr); }},
    {kMethod, "set_(Tensor self) -> Tensor", "Empties the tensor, and gives it a new storage.",
     [](const Arguments& a) { return SetTo(a, ops::NewEmpty(a.tensor(0), {0})); }},
    {kMethod, "set_(Tensor self, Tensor source) -> Tensor",
     "Takes on the storage and layout of `source`.",
     [](const Arguments& a) { return SetTo(a, a.tensor(1)); }},
    {kMethod, "set_(Tensor self, Storage source) -> Tensor",
     "Becomes a vector over a whole storage.", SetToWholeStorage},
    {kMethod,
     "set_(Tensor self, Storage source, int storage_offset, Shape size, Shape? stride=None) -> "
     "Tensor",
     "Takes on this layout over a storage, which grows if need be.",
     [](const Arguments& a) { return SetToLayout(a, StorageBox::Of(a.object(1)), 0); }},
    {kMethod,
     "set_(Tensor self, Tensor source, int storage_offset, Shape size, Shape? stride=None) -> "
     "Tensor",
     "The same, counting from the first element of a contiguous tensor.", SetToPartOfTensor},
    {kMethod, "resize_(Tensor self, Shape size, *, MemoryFormat? memory_format=None) -> Tensor",
     "Takes on a dense layout over the same storage, which grows if need be.",
     [](const Arguments& a) {
       return ResizeTo(a, a.Get<Dims>(1), a.Get<MemoryFormat>(2, MemoryFormat::kContiguous));
     }},
    {kMethod,
     "resize_as_(Tensor self, Tensor the_template, *, MemoryFormat? memory_format=None) -> Tensor",
     "`resize_` to the shape of another tensor.", ResizeAs},
};

}  // namespace

void DefineStorage(PyObject* module) {
  StorageBox::type = DefineFinalType(
      module, "oneflow.UntypedStorage",
      "UntypedStorage(nbytes=0, device=None)\n\nThe bytes that a tensor and its views share. New "
      "ones are uninitialised.",
      sizeof(StorageBox),
      {Slot(Py_tp_new, Construct<kConstructor>), Slot(Py_tp_dealloc, StorageBox::Dealloc),
       Slot(Py_tp_repr, Repr), Slot(Py_mp_length, Length), Slot(Py_mp_subscript, Subscript),
       Slot(Py_bf_getbuffer, GetBuffer)});
  Define(module, kStorageMethods, StorageBox::type);
  DefineProperties(kStorageProperties, StorageBox::type);
  Define(module, kTensorMethods);
}

}  // namespace oneflow::python
