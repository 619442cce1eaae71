#pragma once

#include "queues.h"

// What the files that stand in for the CUDA runtime share.
namespace oneflow::emulator {

int CurrentDevice();
cudaError_t CheckUsable();

// Calls `call` with the queues and their lock, if this thread may use the runtime.
cudaError_t WithQueues(const auto& call) {
  if (const cudaError_t status = CheckUsable()) return status;
  Lock lock(Queues::Get().mutex());
  return call(Queues::Get(), lock);
}

cudaError_t WithStream(cudaStream_t stream, const auto& call) {
  if (reinterpret_cast<uintptr_t>(stream) <= reinterpret_cast<uintptr_t>(cudaStreamPerThread)) {
    return Refuse(cudaErrorInvalidResourceHandle,
                  "the default streams are not emulated, since nothing should use them");
  }
  return WithQueues(call);
}

// Refuses what a capture does not allow, and spoils the capture.
cudaError_t SpoilCapture(Capture& capture, const std::string& why);

}  // namespace oneflow::emulator
