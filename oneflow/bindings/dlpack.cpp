#include <dlpack/dlpack.h>

#include <algorithm>
#include <memory>

#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/module.h"

// DLPack's unversioned capsules, which every producer and consumer speaks.
namespace oneflow::python {
namespace {

constexpr const char* kFresh = "dltensor";
constexpr const char* kUsed = "used_dltensor";
// Headers before DLPack 0.8 have no name for it.
constexpr uint8_t kBoolCode = 6;

DLDataType Described(DType dtype) {
  uint8_t code = IsSigned(dtype) ? kDLInt : kDLUInt;
  if (IsInexact(dtype)) code = IsComplex(dtype) ? kDLComplex : kDLFloat;
  if (dtype == DType::kBFloat16) code = kDLBfloat;
  return {dtype == DType::kBool ? kBoolCode : code, static_cast<uint8_t>(8 * SizeOf(dtype)), 1};
}

DType DTypeOf(const DLDataType& type) {
  for (int number = 0; number < kNumDTypes; ++number) {
    const DLDataType known = Described(static_cast<DType>(number));
    if (type.code == known.code && type.bits == known.bits && type.lanes == 1)
      return static_cast<DType>(number);
  }
  Raise(PyExc_BufferError, Join({"no dtype has DLPack's code ", type.code, " with ", type.bits,
                                 " bits and ", type.lanes, " lanes"}));
}

// It holds the buffer and not the tensor, so that a consumer can free it without the host lock.
struct Exported {
  DLManagedTensor managed{};
  Ref<Buffer> buffer;
  Dims shape;
  Dims strides;
};

void DropUnusedCapsule(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kFresh) == 0) return;
  auto* const managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, kFresh));
  managed->deleter(managed);
}

PyObject* ToCapsule(const Arguments& a) {
  const Tensor& tensor = a.tensor(0);
  const Device device = tensor.device();
  if (device.is_meta() || device.is_global())
    Raise(PyExc_BufferError, "a meta or global tensor has no memory of its own to export");
  RequireWithinStorage(tensor.storage(), tensor.meta(), tensor.offset());
  std::byte* const base = tensor.storage().Export();
  auto exported = std::make_unique<Exported>(
      Exported{{}, tensor.storage().buffer(), tensor.shape(), tensor.strides()});
  exported->managed = {
      {tensor.numel() == 0 ? nullptr : base + tensor.offset() * SizeOf(tensor.dtype()),
       device.is_cpu() ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, device.index},
       static_cast<int>(tensor.rank()), Described(tensor.dtype()), exported->shape.data(),
       exported->strides.data(), 0},
      exported.get(),
      [](DLManagedTensor* self) { delete static_cast<Exported*>(self->manager_ctx); }};
  Object capsule = Own(PyCapsule_New(&exported->managed, kFresh, DropUnusedCapsule));
  std::ignore = exported.release();
  return capsule.Leak();
}

// The producer's memory. Its deleter may need the host lock, and runs when the capsule `owner`
// goes.
class AdoptedBuffer final : public Buffer {
 public:
  AdoptedBuffer(void* data, Object owner, Device device)
      : Buffer(data), owner_(owner.Leak()), device_(device) {}
  ~AdoptedBuffer() override {
    // The producer knows nothing of our streams, and may reuse the memory at once.
    try {
      if (!device_.is_cpu()) CurrentStream(device_).Sync();
      for (Stream* const stream : users_) stream->Sync();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a destructor cannot raise.
    }
    Host().release(owner_);
  }
  void NoteUse(Stream& stream) override {
    if (std::ranges::find(users_, &stream) == users_.end()) users_.push_back(&stream);
  }

 private:
  PyObject* owner_;
  Device device_;
  SmallVector<Stream*, 2> users_;
};

void ReturnToProducer(PyObject* owner) {
  auto* const managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(owner, kUsed));
  if (managed->deleter) managed->deleter(managed);
}

TensorMeta MetaOf(const DLTensor& source) {
  const DLDeviceType type = source.device.device_type;
  if (type != kDLCPU && type != kDLCUDAHost && type != kDLCUDA)
    Raise(PyExc_BufferError, "only memory of the CPU or of a CUDA device can be adopted");
  Require(source.ndim >= 0 && source.ndim <= kMaxRank, "a tensor cannot have ", source.ndim,
          " dimensions");
  TensorMeta meta{{source.shape, source.shape + source.ndim}, {}, DTypeOf(source.dtype)};
  if (type == kDLCUDA)
    meta.device = ResolveDevice(Device::WithIndex(DeviceType::kCuda, source.device.device_id));
  const bool has_strides = CheckedNumel(meta.shape) > 0 && source.strides;
  meta.strides = has_strides ? Dims(source.strides, source.strides + source.ndim)
                             : ContiguousStrides(meta.shape);
  for (int d = 0; d < source.ndim; ++d) {
    if (meta.strides[d] >= 0) continue;
    if (meta.shape[d] > 1)
      Raise(PyExc_BufferError, "a tensor cannot have negative strides. Copy the source first");
    meta.strides[d] = 1;
  }
  return meta;
}

PyObject* FromCapsule(const Arguments& a) {
  PyObject* const capsule = a.object(0);
  Require(PyCapsule_IsValid(capsule, kFresh) != 0,
          "expected a DLPack capsule that has not been used, but got ", TypeName(capsule));
  auto* const managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, kFresh));
  TensorMeta meta = MetaOf(managed->dl_tensor);
  const int64_t nbytes = CheckedMul(CheckedExtent(meta.shape, meta.strides), SizeOf(meta.dtype));
  std::byte* const data =
      static_cast<std::byte*>(managed->dl_tensor.data) + managed->dl_tensor.byte_offset;
  if (nbytes > 0 &&
      (!data || reinterpret_cast<uintptr_t>(data) % SizeOf(RealType(meta.dtype)) != 0))
    Raise(PyExc_BufferError, "the memory is not aligned for its dtype. Copy the source first");
  Object owner = Own(PyCapsule_New(managed, kUsed, ReturnToProducer));
  Check(PyCapsule_SetName(capsule, kUsed));
  auto storage = MakeRef<Storage>(meta.device, nbytes,
                                  MakeRef<AdoptedBuffer>(data, std::move(owner), meta.device));
  return ToPython(Tensor::OnStorage(std::move(storage), std::move(meta), 0));
}

constexpr Binding kBindings[] = {
    {kPrivate, "_to_dlpack(Tensor tensor) -> capsule",
     "A capsule on the tensor's memory, which can then no longer be resized.", ToCapsule},
    {kPrivate, "_from_dlpack(object capsule) -> Tensor", "A tensor on a capsule's memory.",
     FromCapsule},
};

}  // namespace

void DefineDlpack(PyObject* module) { Define(module, kBindings); }

}  // namespace oneflow::python
