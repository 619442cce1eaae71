#pragma once

#include "oneflow/device/profiler.h"
#include "oneflow/dispatch/kernel.h"

namespace oneflow::profiler {

// The shapes of a call of the primitive `op`, and the work that it stands for, as far as `options`
// ask for them. `args` are its inputs, then its outputs.
Span::Details DescribeKernel(const Options& options, std::string_view op, const Attrs& attrs,
                             std::span<const TensorArg> args, size_t num_inputs);

}  // namespace oneflow::profiler
