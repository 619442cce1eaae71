#pragma once

#include "oneflow/dispatch/staging.h"

namespace oneflow::cuda {

// On these devices a packed tensor has one block of all its channels, and so is channels-last. See
// Note [Packed storage].
TensorArg AsStrided(const TensorArg& arg);

// Registers a kernel once the plugin has been checked, and must live as long as it. The kernel
// never sees a packed argument, only strides. So with PackedUse::kPropagates or kProduces, its 4-d
// outputs may be channels-last although inference gave them other strides.
class CudaKernel {
 public:
  // What becomes of an argument on another device, which only a 0-dim CPU input or a copy can have.
  enum class Foreign : uint8_t { kUploaded, kPassed };

  CudaKernel(std::string name, void (*run)(const KernelCall&), PackedUse packed = PackedUse::kReads)
      : CudaKernel(std::move(name), {run, packed}) {}
  CudaKernel(std::string name, const Kernel& kernel, Foreign foreign = Foreign::kUploaded);
  CudaKernel(const CudaKernel&) = delete;
  CudaKernel& operator=(const CudaKernel&) = delete;
  ~CudaKernel() = default;

 private:
  static void Run(const KernelCall& call);

  std::string name_;
  Kernel kernel_;
  Foreign foreign_;
};

// Within the stream's device, for any strides. Copy broadcasts and casts.
void Copy(Stream& stream, const TensorArg& to, const TensorArg& from);
void Fill(Stream& stream, const TensorArg& to, const Scalar& value);

}  // namespace oneflow::cuda
