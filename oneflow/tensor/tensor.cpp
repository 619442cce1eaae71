#include "oneflow/tensor/tensor.h"

namespace oneflow {
namespace {

// The bytes from a tensor's first element to the end of its last.
int64_t SpannedBytes(const TensorMeta& meta) {
  CheckedMul(CheckedNumel(meta.shape), SizeOf(meta.dtype));
  Require(meta.strides.size() == meta.shape.size(), "the shape ", meta.shape, " and the strides ",
          meta.strides, " differ in length");
  for (const int64_t stride : meta.strides) {
    Require(stride >= 0, "strides cannot be negative, but got ", meta.strides);
  }
  return CheckedMul(CheckedExtent(meta.shape, meta.strides), SizeOf(meta.dtype));
}

}  // namespace

ViewStep::~ViewStep() {
  // Unlinks in a loop, because `x = x[1:]` can make a chain too long to free by recursion.
  while (previous && previous->use_count() == 1) previous = Ref(std::move(previous->previous));
}

void RequireWithinStorage(const Storage& storage, const TensorMeta& meta, int64_t offset) {
  Require(offset >= 0, "the storage offset cannot be negative, but got ", offset);
  const int64_t bytes = SpannedBytes(meta);
  const int64_t end = CheckedAdd(bytes, CheckedMul(offset, SizeOf(meta.dtype)));
  Require(bytes == 0 || end <= storage.nbytes(), "the shape ", meta.shape, " with strides ",
          meta.strides, " at offset ", offset, " needs ", end, " bytes, but the storage has ",
          storage.nbytes());
}

Tensor Tensor::Allocate(TensorMeta meta) {
  auto storage = MakeRef<Storage>(meta.device, SpannedBytes(meta));
  return Tensor(MakeRef<TensorImpl>(std::move(meta), std::move(storage), 0));
}

Tensor Tensor::Lazy(TensorMeta meta) {
  if (meta.device.is_meta()) return Allocate(std::move(meta));
  auto storage = Storage::Lazy(meta.device, SpannedBytes(meta));
  return Tensor(MakeRef<TensorImpl>(std::move(meta), std::move(storage), 0));
}

Tensor Tensor::OnStorage(Ref<Storage> storage, TensorMeta meta, int64_t offset) {
  RequireWithinStorage(*storage, meta, offset);
  meta.device = storage->device();
  return Tensor(MakeRef<TensorImpl>(std::move(meta), std::move(storage), offset));
}

std::byte* Tensor::data() const {
  if (storage().has_shrunk()) RequireWithinStorage(storage(), meta(), offset());
  return storage().data() + offset() * SizeOf(dtype());
}

Tensor Tensor::Detached() const {
  Tensor alias(MakeRef<TensorImpl>(TensorMeta(meta()), impl_->storage, offset()));
  alias.impl_->ShareVersionWith(*impl_);
  return alias;
}

bool Tensor::IsSoleOwner() const {
  const auto held_once = [](const TensorImpl& impl) {
    return impl.use_count() == 1 && !impl.host_object();
  };
  const TensorImpl* base = impl_->view.base.impl();
  if (base && (!held_once(*base) || base->storage != impl_->storage)) return false;
  // Who else holds a piece differs from rank to rank, and all ranks must act alike.
  if (device().is_global()) return false;
  return held_once(*impl_) && storage().use_count() == (base ? 2 : 1) && !storage().is_exported();
}

void TensorImpl::Rebind(TensorMeta new_meta, Ref<Storage> new_storage, int64_t new_offset) {
  meta = std::move(new_meta);
  offset = new_offset;
  ++binding;
  // Dropping a reference can run host code, which must find this tensor consistent.
  const ViewOrigin old_view = std::exchange(view, {});
  storage = std::move(new_storage);
}

void TensorImpl::Destroy() const { delete this; }

}  // namespace oneflow
