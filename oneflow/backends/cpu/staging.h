#pragma once

#include "oneflow/backends/cpu/loop_nest.h"
#include "oneflow/dispatch/staging.h"

namespace oneflow::cpu {

// An [N, C, ...] tensor read as planes of [pixels, lanes], which covers all three dense layouts: a
// plain one has one lane, a packed one a block of them, and a channels-last one all channels.
struct Planes {
  // The arrangement that `arg` is in already, or else the plain one.
  static Planes Of(const TensorArg& arg);
  Layout LayoutFor(const Dims& shape) const;

  int64_t lanes;
  bool packed;
};

struct CpuKernel : KernelRegistration {
  CpuKernel(std::string_view op_name, void (*run)(const KernelCall&),
            PackedUse packed = PackedUse::kNone)
      : CpuKernel(op_name, {run, packed}) {}
  CpuKernel(std::string_view op_name, const Kernel& kernel)
      : KernelRegistration(op_name, DeviceType::kCpu, kernel) {}
};

}  // namespace oneflow::cpu
