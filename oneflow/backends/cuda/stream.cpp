#include "oneflow/backends/cuda/stream.h"

#include <cstring>
#include <deque>

#include "oneflow/backends/cuda/device_context.h"
#include "oneflow/backends/cuda/pinned_allocator.h"

namespace oneflow::cuda {
namespace {

constexpr int64_t kBlocksPerMultiprocessor = 32;
// Up to this size, a copy from ordinary memory goes through pinned memory, and so never waits.
constexpr int64_t kLargestStagedCopy = 1 << 20;

// Set-ups nest, as when a kernel copies between devices.
thread_local std::deque<DeviceScope> thread_scopes;

bool IsReady(cudaError_t status) {
  if (status == cudaErrorNotReady) {
    cudaGetLastError();
    return false;
  }
  Check(status, "run the queued work");
  return true;
}

}  // namespace

CudaEvent::CudaEvent(DeviceContext& context, cudaStream_t stream, bool timed) : context_(context) {
  const DeviceScope scope(context.index());
  Check(cudaEventCreateWithFlags(&handle_, timed ? cudaEventDefault : cudaEventDisableTiming),
        "create an event");
  const cudaError_t status = cudaEventRecord(handle_, stream);
  if (status != cudaSuccess) cudaEventDestroy(handle_);
  Check(status, "record an event");
}

CudaEvent::~CudaEvent() {
  if (!IsForkedChild()) cudaEventDestroy(handle_);
}

bool CudaEvent::IsDone() const {
  BeginDeviceUse();
  return IsReady(cudaEventQuery(handle_));
}

void CudaEvent::Sync() const {
  context_.Wait([&] { return cudaEventSynchronize(handle_); });
}

double CudaEvent::MillisecondsSince(const Event& start) const {
  const auto* earlier = dynamic_cast<const CudaEvent*>(&start);
  Require(earlier && &earlier->context_ == &context_, "both events must be of one device");
  Require(IsDone() && earlier->IsDone(), "both events must be done. Synchronize first");
  float milliseconds = 0;
  Check(cudaEventElapsedTime(&milliseconds, earlier->handle_, handle_), "time two events");
  return milliseconds;
}

CudaStream::CudaStream(DeviceContext& context, bool urgent)
    : context_(context), allocator_(&context.memory().NewPool(*this)) {
  const DeviceScope scope(context.index());
  Check(cudaStreamCreateWithPriority(&handle_, cudaStreamNonBlocking, urgent ? -1 : 0),
        "create a stream");
}

Device CudaStream::device() const { return context_.device(); }
int CudaStream::multiprocessors() const { return context_.multiprocessors(); }
int64_t CudaStream::most_blocks() const { return multiprocessors() * kBlocksPerMultiprocessor; }
std::pair<void*, int*> CudaStream::fault_record() const { return context_.fault_record(); }

std::unique_ptr<Event> CudaStream::RecordEvent(bool timed) {
  return std::make_unique<CudaEvent>(context_, handle_, timed);
}

void CudaStream::WaitEvent(const Event& event) {
  const auto* ours = dynamic_cast<const CudaEvent*>(&event);
  if (!ours) return event.Sync();
  const DeviceScope scope(context_.index());
  Check(cudaStreamWaitEvent(handle_, ours->handle(), 0), "wait for an event");
}

void CudaStream::AddCallback(std::function<void()> callback) {
  const DeviceScope scope(context_.index());
  auto held = std::make_unique<std::function<void()>>(std::move(callback));
  const auto call = [](void* erased) noexcept {
    (*std::unique_ptr<std::function<void()>>(static_cast<std::function<void()>*>(erased)))();
  };
  Check(cudaLaunchHostFunc(handle_, call, held.get()), "queue a callback");
  std::ignore = held.release();
}

bool CudaStream::IsDone() {
  const DeviceScope scope(context_.index());
  return IsReady(cudaStreamQuery(handle_));
}

void CudaStream::Sync() {
  context_.Wait([&] { return cudaStreamSynchronize(handle_); });
}

void CudaStream::CopyBytes(void* to, const void* from, int64_t bytes) {
  if (bytes == 0) return;
  const DeviceScope scope(context_.index());
  Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, handle_), "copy memory");
}

void CudaStream::Upload(void* to, const void* from, int64_t bytes) {
  if (bytes == 0) return;
  // The runtime returns from a copy of ordinary memory once it has read all of it.
  if (bytes > kLargestStagedCopy) return CopyBytes(to, from, bytes);
  const Ref<Buffer> staging = PinnedMemory().Allocate(bytes);
  std::memcpy(staging->data(), from, bytes);
  staging->NoteUse(*this);
  CopyBytes(to, staging->data(), bytes);
}

void CudaStream::SetUpThread() { thread_scopes.emplace_back(context_.index()); }
void CudaStream::TearDownThread() { thread_scopes.pop_back(); }

void CudaStream::LaunchKernel(const void* entry, dim3 blocks, dim3 threads, void** arguments,
                              size_t shared_bytes) {
  Check(cudaLaunchKernel(entry, blocks, threads, arguments, shared_bytes, handle_),
        "launch a kernel");
}

}  // namespace oneflow::cuda
