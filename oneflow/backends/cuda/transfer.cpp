#include "oneflow/backends/cuda/kernel_registration.h"
#include "oneflow/backends/cuda/pinned_allocator.h"
#include "oneflow/backends/cuda/stream.h"
#include "oneflow/base/thread_modes.h"

// Copies, which may cross devices. Only dense bytes cross: each side rearranges and casts its own.
namespace oneflow::cuda {
namespace {

// Reading a number through pinned memory takes one wait, and through ordinary memory two.
constexpr int64_t kLargestBounce = 4096;

Layout DenseLike(const TensorArg& arg) {
  return arg.block == 0 && IsDense(arg.shape, arg.strides) ? Layout{arg.strides}
                                                           : Layout::RowMajor(arg.shape);
}

int64_t BytesOf(const TensorArg& dense) { return dense.numel() * SizeOf(dense.dtype); }

// Calls `fill` on device memory that has the layout of `source`, and moves that into `to`.
void Receive(Stream& stream, const TensorArg& to, const TensorArg& source,
             FunctionRef<void(std::byte*)> fill) {
  if (to.dtype == source.dtype && to.shape == source.shape &&
      SameLayout(to.shape, to.strides, source.strides))
    return fill(to.data);
  const Staged scratch = Staged::Scratch(stream, source.shape, source.dtype);
  TensorArg landed = scratch.arg();
  landed.strides = source.strides;
  fill(landed.data);
  Copy(stream, to, landed);
}

void ToDevice(Stream& stream, const TensorArg& to, const TensorArg& from) {
  // Pinned memory may still be waiting for a copy that was queued earlier.
  if (from.numel() == 1 && !NotePinnedUse(from.data, stream))
    return Fill(stream, to, Scalar::Load(from.data, from.dtype));
  Stream& host = CurrentStream(from.device);
  const StreamThreadScope scope(host);
  const Staged source = Staged::Input(host, from, from.dtype, DenseLike(from));
  Receive(stream, to, source.arg(), [&](std::byte* target) {
    if (NotePinnedUse(source.arg().data, stream) || !CopiesWithoutWaiting()) {
      stream.CopyBytes(target, source.arg().data, BytesOf(source.arg()));
    } else {
      stream.Upload(target, source.arg().data, BytesOf(source.arg()));
    }
  });
  if (!CopiesWithoutWaiting()) stream.Sync();
}

void ToHost(Stream& stream, const TensorArg& to, const TensorArg& from) {
  Stream& host = CurrentStream(to.device);
  const Staged target = Staged::Output(host, to, to.dtype, DenseLike(to));
  TensorArg broadcast = from;
  broadcast.strides = BroadcastStrides(from.shape, from.strides, to.shape);
  broadcast.shape = to.shape;
  const Staged source = Staged::Input(stream, broadcast, to.dtype, {target.arg().strides});
  const int64_t bytes = BytesOf(to);
  const bool pinned = NotePinnedUse(target.arg().data, stream);
  const Ref<Buffer> bounce =
      !pinned && bytes <= kLargestBounce ? PinnedMemory().Allocate(bytes) : Ref<Buffer>();
  stream.CopyBytes(bounce ? bounce->data() : target.arg().data, source.arg().data, bytes);
  if (pinned && CopiesWithoutWaiting()) return;
  stream.Sync();
  if (bounce) std::memcpy(target.arg().data, bounce->data(), bytes);
  const StreamThreadScope scope(host);
  target.Commit();
}

// Each device's current stream sees the copy as if it were its own.
void BetweenDevices(Stream& stream, const TensorArg& to, const TensorArg& from) {
  Stream& other = CurrentStream(from.device);
  const Staged source = [&] {
    const StreamThreadScope scope(other);
    return Staged::Input(other, from, from.dtype, DenseLike(from));
  }();
  stream.WaitFor(other);
  Receive(stream, to, source.arg(), [&](std::byte* target) {
    stream.CopyBytes(target, source.arg().data, BytesOf(source.arg()));
  });
  other.WaitFor(stream);
}

void Transfer(const KernelCall& call) {
  const TensorArg& from = call.in.back();
  const TensorArg& to = call.out[0];
  if (from.device == to.device) return Copy(call.stream, to, from);
  if (from.device.is_cpu()) return ToDevice(call.stream, to, from);
  to.device.is_cpu() ? ToHost(call.stream, to, from) : BetweenDevices(call.stream, to, from);
}

const CudaKernel kCopy("copy", {Transfer, PackedUse::kPropagates}, CudaKernel::Foreign::kPassed);
const CudaKernel kAssign("assign", {Transfer, PackedUse::kReads}, CudaKernel::Foreign::kPassed);

}  // namespace
}  // namespace oneflow::cuda
