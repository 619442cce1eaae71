#include "oneflow/tensor/storage.h"

#include <algorithm>
#include <optional>

#include "oneflow/device/accelerator.h"
#include "oneflow/device/profiler.h"

namespace oneflow {
namespace {

Ref<Buffer> Allocate(Device device, int64_t nbytes) {
  Require(nbytes >= 0, "a storage cannot have ", nbytes, " bytes");
  if (device.is_meta() || device.is_global()) return {};
  Allocator& allocator = CurrentStream(device).allocator();
  if (profiler::IsOn()) [[unlikely]] {
    return profiler::Counted(allocator.Allocate(nbytes), device, nbytes);
  }
  return allocator.Allocate(nbytes);
}

}  // namespace

Storage::Storage(Device device, int64_t nbytes)
    : buffer_(Allocate(device, nbytes)), nbytes_(nbytes), device_(device) {}

Storage::Storage(Device device, int64_t nbytes, Ref<Buffer> buffer)
    : buffer_(std::move(buffer)), nbytes_(nbytes), device_(device), exported_(true) {}

Ref<Storage> Storage::Pinned(int64_t nbytes) {
  Require(nbytes >= 0, "a storage cannot have ", nbytes, " bytes");
  auto storage = MakeRef<Storage>(
      Device{}, nbytes, AcceleratorFor(DeviceType::kCuda).PinnedAllocator().Allocate(nbytes));
  storage->exported_ = false;
  return storage;
}

Ref<Storage> Storage::Lazy(Device device, int64_t nbytes) {
  auto storage = MakeRef<Storage>(Device{DeviceType::kMeta}, nbytes);
  storage->device_ = device;
  storage->is_lazy_ = true;
  return storage;
}

void Storage::FailUnreadable() const {
  if (is_lazy_ && trace_ != ActiveTrace()) {
    FailTracing(
        "this tensor was made while a graph was traced, and has no values outside that trace. "
        "Return it from the graph instead");
  }
  FailTracing(
      "a tensor's values cannot be read while a graph is traced, since they change from call to "
      "call. Return the tensor from the graph, or use ops such as where()");
}

std::byte* Storage::data() {
  Require(!device_.is_meta(), "a tensor on the meta device has no data");
  if (!is_readable()) FailUnreadable();
  Require(!device_.is_global(),
          "a global tensor has no memory of its own. Use to_local() for this rank's piece");
  return buffer()->data();
}

std::byte* Storage::Export() {
  std::byte* address = data();
  exported_ = true;
  return address;
}

void Storage::MarkPacked(const Packing& packing) {
  packing_ = packing;
  packed_.store(true, std::memory_order_release);
}

// This read replaces the buffer, so it keeps the host lock throughout: see Note [The host lock].
// A kernel still reading the packed buffer on another thread holds a reference to it.
void Storage::Unpack() {
  std::optional<profiler::Span> span;
  if (profiler::IsOn()) span.emplace(profiler::Kind::kKernel, "unpack");
  Ref<Buffer> plain = BackendFor(device_.type).Unpack(device_, *buffer_, packing_);
  buffer_ = profiler::Counted(std::move(plain), device_, nbytes_);
  packed_.store(false, std::memory_order_release);
}

void Storage::MoveTo(Ref<Buffer> buffer) {
  Require(device_.is_cpu(), "the memory is on ", device_, ", not on the host");
  std::copy_n(data(), nbytes_, buffer->data());
  // An array may still point into the old memory.
  if (exported_ && !former_) former_ = std::move(buffer_);
  buffer_ = std::move(buffer);
  exported_ = true;
  CountWrite();
}

void Storage::Resize(int64_t nbytes) {
  if (nbytes == nbytes_) return;
  Require(!exported_, "a storage whose memory is shared, as with NumPy, cannot be resized");
  if (device_.is_global()) {
    Require(nbytes_ == 0, "a global tensor that has elements cannot be resized");
    shard.reset();
  }
  Ref<Buffer> resized = Allocate(is_lazy_ ? Device{DeviceType::kMeta} : device_, nbytes);
  if (resized) {
    Stream& stream = CurrentStream(device_);
    stream.CopyBytes(resized->data(), data(), std::min(nbytes, nbytes_));
    buffer_->NoteUse(stream);
  }
  buffer_ = std::move(resized);
  has_shrunk_ |= nbytes < nbytes_;
  nbytes_ = nbytes;
  CountWrite();
}

}  // namespace oneflow
