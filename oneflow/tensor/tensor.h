#pragma once

#include <atomic>
#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#include "oneflow/base/attrs.h"
#include "oneflow/base/host.h"
#include "oneflow/base/scalar.h"
#include "oneflow/tensor/storage.h"

namespace oneflow {

struct OpExpr;
class TensorImpl;

// All that inference knows of a tensor.
struct TensorMeta {
  Dims shape;
  Dims strides;
  DType dtype{};
  Device device;

  bool operator==(const TensorMeta&) const = default;
};

// Counts in-place writes. Views and detached aliases share one; `.data` starts its own.
struct VersionCounter : RefCounted {
  void Bump(std::string_view op_name) {
    ++value;
    last_writer = op_name;
  }

  int64_t value = 0;
  std::string_view last_writer;  // Lives as long as the process.
};

// One view op on the way from a base to a view of it. Replaying the steps on another tensor with
// the base's layout picks the same elements from that one.
struct ViewStep : RefCounted {
  ViewStep(Ref<ViewStep> previous, const OpExpr& op, const Attrs& attrs)
      : previous(std::move(previous)), op(&op), attrs(attrs) {}
  ~ViewStep() override;

  Ref<ViewStep> previous;
  const OpExpr* op;
  Attrs attrs;
};

// Autograd's data on a tensor, opaque at this layer.
struct AutogradSlot {
  virtual ~AutogradSlot() = default;
};

// A shared handle; `const` applies to the handle. A default-constructed one is undefined, which
// stands for None. Ops are free functions, so that this header does not grow with them.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(Ref<TensorImpl> impl) : impl_(std::move(impl)) {}

  // Uninitialised memory. Raises if the size is negative or overflows.
  static Tensor Allocate(TensorMeta meta);
  // The same on a lazy storage, unless the device is meta.
  static Tensor Lazy(TensorMeta meta);
  // Raises if the layout reaches outside the storage.
  static Tensor OnStorage(Ref<Storage> storage, TensorMeta meta, int64_t offset);

  bool defined() const { return static_cast<bool>(impl_); }
  explicit operator bool() const { return defined(); }
  bool is(const Tensor& other) const { return impl_ == other.impl_; }
  TensorImpl* impl() const { return impl_.get(); }

  const TensorMeta& meta() const;
  const Dims& shape() const { return meta().shape; }
  const Dims& strides() const { return meta().strides; }
  DType dtype() const { return meta().dtype; }
  Device device() const { return meta().device; }
  int64_t rank() const { return shape().ssize(); }
  int64_t numel() const { return Product(shape()); }
  // Accepts a negative dimension, and takes a 0-dim tensor to have one of size 1.
  int64_t size(int64_t dim) const {
    dim = WrapDim(dim, rank());
    return rank() == 0 ? 1 : shape()[dim];
  }
  bool is_contiguous() const { return IsContiguous(shape(), strides()); }
  int64_t offset() const;
  Storage& storage() const;
  bool requires_grad() const;

  // The first element, in plain layout. Raises for a meta tensor.
  std::byte* data() const;
  // The same memory and version counter, with no history and no base.
  Tensor Detached() const;
  // Whether writing to the memory could be seen through nothing but this handle.
  bool IsSoleOwner() const;

 private:
  Ref<TensorImpl> impl_;
};

// How a view derives from its base, which is never itself a view.
struct ViewOrigin {
  Tensor base;
  Ref<ViewStep> last_step;
  uint32_t base_binding = 0;  // The steps hold while this is still the base's `binding`.
  // False for a view that no_grad cut off: it takes no part in its base's history.
  bool tracked = true;
};

// Note [Host objects]: a tensor has at most one Python object, which owns one reference to it.
// While C++ holds others, the tensor in turn owns a reference to the Python object, which so keeps
// its class and attributes. When the Python object's is the last, the tensor gives that up, and
// Python's collector alone decides when both go.
class TensorImpl {
 public:
  TensorImpl(TensorMeta&& meta, Ref<Storage> storage, int64_t offset)
      : meta(std::move(meta)), storage(std::move(storage)), offset(offset) {}
  TensorImpl(const TensorImpl&) = delete;
  TensorImpl& operator=(const TensorImpl&) = delete;
  ~TensorImpl() = default;

  void Retain() const {
    if (count_.fetch_add(1, std::memory_order_relaxed) == 1 && host_object_) {
      Host().retain(host_object_);
    }
  }
  void Release() const {
    void* const host_object = host_object_;
    const uint32_t before = use_count() == 1 ? 1 : count_.fetch_sub(1, std::memory_order_acq_rel);
    if (before == 1) {
      Destroy();
    } else if (before == 2 && host_object) {
      Host().release(host_object);
    }
  }
  uint32_t use_count() const { return count_.load(std::memory_order_acquire); }

  void* host_object() const { return host_object_; }
  // The host object must hold its reference already.
  void AttachHost(void* object) {
    host_object_ = object;
    if (use_count() > 1) Host().retain(object);
  }
  // Called by the dying host object, before it drops its reference.
  void DetachHost() { host_object_ = nullptr; }

  // Made on first use, since most tensors are never aliased, saved or written.
  const Ref<VersionCounter>& version() {
    if (!version_) version_ = MakeRef<VersionCounter>();
    return version_;
  }
  void ShareVersionWith(TensorImpl& other) { version_ = other.version(); }

  // False again once the base has been rebound to other memory.
  bool is_view() const { return view.base && view.base.impl()->storage == storage; }
  // Points this tensor at other memory or another layout, and cuts it off from its base.
  void Rebind(TensorMeta new_meta, Ref<Storage> new_storage, int64_t new_offset);

  TensorMeta meta;
  Ref<Storage> storage;
  int64_t offset;  // In elements.
  ViewOrigin view;
  uint32_t binding = 0;  // Counts calls of Rebind.
  bool requires_grad = false;
  std::unique_ptr<AutogradSlot> autograd;

 private:
  void Destroy() const;

  mutable std::atomic<uint32_t> count_{1};
  void* host_object_ = nullptr;
  Ref<VersionCounter> version_;
};

inline const TensorMeta& Tensor::meta() const { return impl_->meta; }
inline int64_t Tensor::offset() const { return impl_->offset; }
inline Storage& Tensor::storage() const { return *impl_->storage; }
inline bool Tensor::requires_grad() const {
  if (impl_->requires_grad) return true;
  // An in-place write may have given the base a history since this view was made.
  return impl_->is_view() && impl_->view.tracked && impl_->view.base.impl()->requires_grad;
}

// Raises unless the layout is valid and lies within the storage.
void RequireWithinStorage(const Storage& storage, const TensorMeta& meta, int64_t offset);

using TensorList = SmallVector<Tensor, 3>;

// Borrowed tensors. Unlike std::span, it can be written as a braced list in a call.
class TensorSpan : public std::span<const Tensor> {
 public:
  using std::span<const Tensor>::span;
  TensorSpan(std::initializer_list<Tensor> tensors) : span(tensors.begin(), tensors.size()) {}
};

}  // namespace oneflow
