#include "oneflow/backends/cuda/kernel_registration.h"

#include <algorithm>

#include "oneflow/device/plugin.h"

namespace oneflow::cuda {

TensorArg AsStrided(const TensorArg& arg) {
  TensorArg strided = arg;
  if (std::exchange(strided.block, 0) > 0)
    strided.strides = StridesFor(arg.shape, MemoryFormat::kChannelsLast);
  return strided;
}

CudaKernel::CudaKernel(std::string name, const Kernel& kernel, Foreign foreign)
    : name_(std::move(name)), kernel_(kernel), foreign_(foreign) {
  DeferUntilPluginIsChecked(
      [](const void* erased) {
        const auto& self = *static_cast<const CudaKernel*>(erased);
        Kernel outer = self.kernel_;
        outer.run = Run;
        outer.data = &self;
        KernelsFor(self.name_)[static_cast<int>(DeviceType::kCuda)] = outer;
      },
      this);
}

void CudaKernel::Run(const KernelCall& call) {
  const auto& self = *static_cast<const CudaKernel*>(call.kernel_data);
  const auto uploads = [&](const TensorArg& arg) {
    return arg.present && arg.device.is_cpu() && self.foreign_ == Foreign::kUploaded;
  };
  KernelCall inner = call;
  inner.kernel_data = self.kernel_.data;
  const auto changes = [&](const TensorArg& arg) { return arg.block > 0 || uploads(arg); };
  if (std::ranges::none_of(call.in, changes) && std::ranges::none_of(call.out, changes))
    return self.kernel_.run(inner);

  SmallVector<TensorArg, 10> args;
  SmallVector<Ref<Buffer>, 2> uploaded;
  for (const auto& given : {call.in, call.out}) {
    for (const TensorArg& arg : given) {
      // A copy may meet the CPU's own packing.
      args.push_back(arg.device.is_cpu() ? arg : AsStrided(arg));
      if (!uploads(arg)) continue;
      Require(arg.rank() == 0, "expected all tensors on ", call.stream.device(),
              ", but one is on the CPU");
      const Staged scalar = Staged::Scratch(call.stream, {}, arg.dtype);
      Fill(call.stream, scalar.arg(), Scalar::Load(arg.data, arg.dtype));
      args.back() = scalar.arg();
      uploaded.push_back(scalar.buffer());
    }
  }
  inner.in = {args.data(), call.in.size()};
  inner.out = {args.data() + call.in.size(), call.out.size()};
  self.kernel_.run(inner);
}

}  // namespace oneflow::cuda
