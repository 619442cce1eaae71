#pragma once

#include <mutex>
#include <typeindex>
#include <unordered_map>

#include "oneflow/backends/cuda/check.h"
#include "oneflow/device/accelerator.h"

namespace oneflow::cuda {

class DeviceContext;

class CudaEvent final : public Event {
 public:
  CudaEvent(DeviceContext& context, cudaStream_t stream, bool timed);
  CudaEvent(const CudaEvent&) = delete;
  CudaEvent& operator=(const CudaEvent&) = delete;
  ~CudaEvent() override;

  cudaEvent_t handle() const { return handle_; }
  bool IsDone() const override;
  void Sync() const override;
  double MillisecondsSince(const Event& start) const override;

 private:
  DeviceContext& context_;
  cudaEvent_t handle_ = nullptr;
};

class CudaStream final : public Stream {
 public:
  CudaStream(DeviceContext& context, bool urgent);
  static CudaStream& Of(Stream& stream) { return static_cast<CudaStream&>(stream); }
  static const CudaStream& Of(const Stream& stream) {
    return static_cast<const CudaStream&>(stream);
  }

  cudaStream_t handle() const { return handle_; }
  uintptr_t native_handle() const override { return reinterpret_cast<uintptr_t>(handle_); }
  DeviceContext& context() const { return context_; }
  Device device() const override;
  Allocator& allocator() override { return *allocator_; }

  using Stream::RecordEvent;
  std::unique_ptr<Event> RecordEvent(bool timed) override;
  void WaitEvent(const Event& event) override;
  void AddCallback(std::function<void()> callback) override;
  bool IsDone() override;
  void Sync() override;
  void CopyBytes(void* to, const void* from, int64_t bytes) override;
  void Upload(void* to, const void* from, int64_t bytes) override;
  void SetUpThread() override;
  void TearDownThread() override;

  // Every kernel of ours passes through here.
  void LaunchKernel(const void* entry, dim3 blocks, dim3 threads, void** arguments,
                    size_t shared_bytes);
  // Enough to fill the device several times over.
  int64_t most_blocks() const;
  int multiprocessors() const;
  // The parts of a FaultSink.
  std::pair<void*, int*> fault_record() const;

  // While it is, nothing that is queued runs, and nothing may wait for the device.
  bool is_capturing() const { return capturing_; }
  void set_capturing(bool capturing) { capturing_ = capturing; }

  // Calls `use` on this stream's one T, such as a library's handle, which is made from the stream
  // on first use and never destroyed. Threads that share the stream take turns.
  template <class T>
  auto With(const auto& use) {
    const std::lock_guard lock(attachments_mutex_);
    void*& attachment = attachments_[typeid(T)];
    if (!attachment) attachment = new T(*this);
    return use(*static_cast<T*>(attachment));
  }

 private:
  DeviceContext& context_;
  cudaStream_t handle_ = nullptr;
  Allocator* allocator_;
  bool capturing_ = false;
  std::recursive_mutex attachments_mutex_;
  std::unordered_map<std::type_index, void*> attachments_;
};

// Keeps the text for a kernel to report as FaultCode::kRequirement.
int64_t RegisterFaultMessage(const std::string& message);

}  // namespace oneflow::cuda
