#include <algorithm>

#include "oneflow/backends/cpu/caching_allocator.h"
#include "oneflow/backends/cpu/isa.h"
#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/backends/cpu/staging.h"

namespace oneflow::cpu {
namespace {

class DoneEvent final : public Event {
 public:
  bool IsDone() const override { return true; }
  void Sync() const override {}
  double MillisecondsSince(const Event&) const override { Fail("events on the CPU are not timed"); }
};

// Work runs as it is queued, on the caller's thread, so there is never any to wait for.
class CpuStream final : public Stream {
 public:
  using Stream::RecordEvent;

  Device device() const override { return {}; }
  Allocator& allocator() override { return allocator_; }
  std::unique_ptr<Event> RecordEvent(bool) override { return std::make_unique<DoneEvent>(); }
  void WaitEvent(const Event& event) override { event.Sync(); }
  void AddCallback(std::function<void()> callback) override { callback(); }
  bool IsDone() override { return true; }
  void Sync() override {}
  void CopyBytes(void* to, const void* from, int64_t bytes) override {
    std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
  }
  void SetUpThread() override { ClaimThreadCount(); }
  void TearDownThread() override { RestoreThreadCount(); }

 private:
  CachingAllocator allocator_;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend() { RegisterBackend(DeviceType::kCpu, *this); }

  Device Resolve(Device) const override { return {}; }
  Stream& CurrentStream(Device) override { return stream_; }
  Generator& DefaultGenerator(Device) override { return generator_; }
  std::string_view InstructionSet() const override { return NameOf(ActiveIsa()); }

  int PackingBlock(const Dims& shape) const override {
    const int block = ChannelBlock();
    // With one pixel, the packed order is the plain one.
    const bool fits =
        block > 0 && shape.size() == 4 && shape[1] % block == 0 && shape[2] * shape[3] > 1;
    return fits && Product(shape) > 0 ? block : 0;
  }

  Ref<Buffer> Unpack(Device, Buffer& packed, const Packing& packing) override {
    const StreamThreadScope scope(stream_);
    const Dims shape{packing.batch, packing.channels, 1, packing.pixels};
    const TensorArg from{packed.data(), shape, ContiguousStrides(shape),
                         packing.dtype, true,  packing.block};
    return Staged::Input(stream_, from, from.dtype).buffer();
  }

 private:
  CpuStream stream_;
  Generator generator_{Device{}};
};

// Never destroyed, because tensors may outlive every static object.
[[maybe_unused]] const CpuBackend* const kBackend = new CpuBackend;

}  // namespace
}  // namespace oneflow::cpu
