#include <algorithm>

#include "oneflow/backends/cuda/device_context.h"
#include "oneflow/backends/cuda/fault.cuh"
#include "oneflow/base/host.h"

namespace oneflow::cuda {
namespace {

struct Messages {
  std::mutex mutex;
  std::vector<std::string> texts;
};

Messages& FaultMessages() {
  static auto* const messages = new Messages;
  return *messages;
}

[[noreturn]] void Raise(const Fault& fault) {
  constexpr const char* kNote = ". A kernel that was queued earlier met this";
  const auto [a, b, c] = fault.values;
  if (fault.code == FaultCode::kIndex || fault.code == FaultCode::kGatherIndex) {
    Throw(fault.code == FaultCode::kIndex ? kIndexError : ErrorKind::kRuntime,
          {"index ", a, " is out of bounds for dimension ", b, " with size ", c, kNote});
  }
  Require<kIndexError>(fault.code != FaultCode::kLabel, "the target ", a, " is out of bounds for ",
                       b, " classes", kNote);
  Require(fault.code != FaultCode::kZeroDivision, "ZeroDivisionError: integer division by zero",
          kNote);
  const std::lock_guard lock(FaultMessages().mutex);
  Fail(FaultMessages().texts.at(a), kNote);
}

}  // namespace

int64_t RegisterFaultMessage(const std::string& message) {
  const std::lock_guard lock(FaultMessages().mutex);
  std::vector<std::string>& texts = FaultMessages().texts;
  const int64_t index = std::ranges::find(texts, message) - texts.begin();
  if (index == std::ssize(texts)) texts.push_back(message);
  return index;
}

DeviceContext::DeviceContext(int index) : index_(index) {
  const DeviceScope scope(index);
  Check(cudaDeviceGetAttribute(&multiprocessors_, cudaDevAttrMultiProcessorCount, index),
        "query the device");
  for (const StreamRole role :
       {StreamRole::kCompute, StreamRole::kCopy, StreamRole::kCommunication}) {
    role_streams_[static_cast<int>(role)] =
        new CudaStream(*this, role == StreamRole::kCommunication);
  }
  in_use_.push_back(&StreamFor(StreamRole::kCompute));
  Check(cudaHostAlloc(&fault_, sizeof(Fault), cudaHostAllocMapped | cudaHostAllocPortable),
        "pin memory");
  *static_cast<Fault*>(fault_) = {};
  Check(cudaMalloc(reinterpret_cast<void**>(&fault_claimed_), sizeof(int)), "allocate memory");
  const cudaStream_t stream = StreamFor(StreamRole::kCompute).handle();
  Check(cudaMemsetAsync(fault_claimed_, 0, sizeof(int), stream), "fill memory");
  Check(cudaStreamSynchronize(stream), "start the device");
}

CudaStream& DeviceContext::PooledStream(bool urgent) {
  const std::lock_guard lock(mutex_);
  StreamPool& pool = pools_[urgent ? 1 : 0];
  CudaStream*& stream = pool.streams[pool.next++ % kPoolSize];
  if (!stream) stream = new CudaStream(*this, urgent);
  return *stream;
}

CudaStream& DeviceContext::HandOut(CudaStream& stream) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::find(in_use_, &stream) != in_use_.end()) return stream;
  // Unpacking has made only the streams in use wait for it.
  for (Stream* other : in_use_) stream.WaitFor(*other);
  in_use_.push_back(&stream);
  return stream;
}

std::vector<Stream*> DeviceContext::StreamsInUse() {
  const std::lock_guard lock(mutex_);
  return in_use_;
}

CudaStream& DeviceContext::BorrowStream() {
  const std::lock_guard lock(mutex_);
  if (spare_streams_.empty()) spare_streams_.push_back(new CudaStream(*this, false));
  CudaStream& stream = *spare_streams_.back();
  spare_streams_.pop_back();
  return stream;
}

void DeviceContext::ReturnStream(CudaStream& stream) {
  const std::lock_guard lock(mutex_);
  spare_streams_.push_back(&stream);
}

void DeviceContext::Wait(FunctionRef<cudaError_t()> wait) {
  const DeviceScope scope(index_);
  const HostUnlock unlock;
  const cudaError_t status = wait();
  if (const std::unique_ptr<std::string> failure{failure_.exchange(nullptr)}) Fail(*failure);
  Check(status, "run the queued work");
  if (static_cast<volatile Fault*>(fault_)->code != FaultCode::kNone) RaiseFault();
}

void DeviceContext::ReportFailure(const std::string& reason) {
  delete failure_.exchange(new std::string(reason));
}

cudaError_t DeviceContext::Drain() {
  const std::shared_lock no_capture(memory_.capture_mutex());
  return cudaDeviceSynchronize();
}

void DeviceContext::RaiseFault() {
  const std::lock_guard lock(mutex_);
  // Until the device is idle, kernels that follow from the same mistake could report it again.
  Check(Drain(), "run the queued work");
  const Fault fault = std::exchange(*static_cast<Fault*>(fault_), {});
  if (fault.code == FaultCode::kNone) return;
  const cudaStream_t stream = StreamFor(StreamRole::kCompute).handle();
  Check(cudaMemsetAsync(fault_claimed_, 0, sizeof(int), stream), "fill memory");
  Check(cudaStreamSynchronize(stream), "run the queued work");
  Raise(fault);
}

}  // namespace oneflow::cuda
