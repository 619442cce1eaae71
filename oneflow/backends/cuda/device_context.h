#pragma once

#include <vector>

#include "oneflow/backends/cuda/device_memory.h"
#include "oneflow/backends/cuda/stream.h"

namespace oneflow::cuda {

// All that belongs to one device. It is made on first use, and never destroyed.
class DeviceContext {
 public:
  explicit DeviceContext(int index);

  int index() const { return index_; }
  Device device() const { return {DeviceType::kCuda, static_cast<int8_t>(index_)}; }
  int multiprocessors() const { return multiprocessors_; }
  DeviceMemory& memory() { return memory_; }
  std::pair<void*, int*> fault_record() const { return {fault_, fault_claimed_}; }

  CudaStream& StreamFor(StreamRole role) { return *role_streams_[static_cast<int>(role)]; }
  CudaStream& PooledStream(bool urgent);
  // Every stream passes through here on its way to a user.
  CudaStream& HandOut(CudaStream& stream);
  // All that users can have, so far.
  std::vector<Stream*> StreamsInUse();
  // A stream that nobody else has, and so with memory of its own, until it is given back.
  CudaStream& BorrowStream();
  void ReturnStream(CudaStream& stream);

  // Calls `wait` without the host lock, then raises what kernels have reported.
  void Wait(FunctionRef<cudaError_t()> wait);
  // For Wait: all work on the device, once no thread is capturing.
  cudaError_t Drain();
  // Makes the next Wait raise, as queued work was given up.
  void ReportFailure(const std::string& reason);

 private:
  static constexpr size_t kPoolSize = 32;

  struct StreamPool {
    std::array<CudaStream*, kPoolSize> streams{};
    size_t next = 0;
  };

  void RaiseFault();

  int index_;
  int multiprocessors_ = 0;
  DeviceMemory memory_{index_};
  void* fault_ = nullptr;
  int* fault_claimed_ = nullptr;
  std::atomic<std::string*> failure_ = nullptr;
  std::array<CudaStream*, 3> role_streams_{};
  std::mutex mutex_;
  std::array<StreamPool, 2> pools_;
  std::vector<Stream*> in_use_;
  std::vector<CudaStream*> spare_streams_;
};

}  // namespace oneflow::cuda
