#pragma once

#include "oneflow/backends/cuda/platform.cuh"

// Note [Device faults]: a kernel that meets a bad value must not trap, which would end all use of
// the device. It skips the element and fills in a record in pinned memory, and the next wait for
// the device raises.
namespace oneflow::cuda {

enum class FaultCode : int32_t {  // NOLINT(performance-enum-size): atomics need a whole word.
  kNone,
  kIndex,        // Values: the index, the dimension, its size.
  kGatherIndex,  // The same, for the ops whose error is a RuntimeError.
  kLabel,        // Values: the label, the number of classes.
  kZeroDivision,
  kRequirement,  // Value: what RegisterFaultMessage returned.
};

struct Fault {
  int64_t values[3];
  FaultCode code;
};

// A record on the device decides which of several threads reports, since atomics on host memory are
// not available everywhere.
struct FaultSink {
  __device__ void Report(FaultCode code, int64_t a = 0, int64_t b = 0, int64_t c = 0) const {
    if (atomicExch(claimed, 1) != 0) return;
    fault->values[0] = a;
    fault->values[1] = b;
    fault->values[2] = c;
    __threadfence_system();
    fault->code = code;
  }

  Fault* fault;
  int* claimed;
};

}  // namespace oneflow::cuda
