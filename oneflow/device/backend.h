#pragma once

#include <string_view>

#include "oneflow/base/dtype.h"
#include "oneflow/base/shape.h"
#include "oneflow/device/device.h"
#include "oneflow/device/generator.h"
#include "oneflow/device/stream.h"

namespace oneflow {

// Note [Packed storage]: convolution is fastest on [N, C / block, H, W, block] data. The storage of
// a fresh, contiguous [N, C, H, W] result may hold its elements in that order, and says so with a
// Packing, while the tensor reports the strides that PyTorch would. Only kernels that ask for it
// see packed data. Every other access goes through Storage::data(), which unpacks for good.
struct Packing {
  int block = 0;  // 0: not packed.
  DType dtype{};
  int64_t batch = 0;
  int64_t channels = 0;
  int64_t pixels = 0;
};

class Accelerator;

// All that the core knows of one type of device, kernels aside.
class Backend {
 public:
  virtual ~Backend() = default;
  // Null for the CPU's.
  virtual Accelerator* accelerator() { return nullptr; }

  // The form that tensors on `device` report. Raises if there is no such device.
  virtual Device Resolve(Device device) const = 0;
  virtual Stream& CurrentStream(Device device) = 0;
  virtual Generator& DefaultGenerator(Device device) = 0;
  // The code that kernels run on this machine, such as "avx2".
  virtual std::string_view InstructionSet() const = 0;

  // The block with which a contiguous tensor of this shape can be packed, or 0.
  virtual int PackingBlock(const Dims& shape) const = 0;
  virtual Ref<Buffer> Unpack(Device device, Buffer& packed, const Packing& packing) = 0;
};

// The back end must live as long as the process.
void RegisterBackend(DeviceType type, Backend& backend);
// Asks the host to load one that is missing, and raises if there is none.
Backend& BackendFor(DeviceType type);
Device ResolveDevice(Device device);

inline Stream& CurrentStream(Device device) {
  return BackendFor(device.type).CurrentStream(device);
}
inline Generator& DefaultGenerator(Device device) {
  return BackendFor(device.type).DefaultGenerator(device);
}

}  // namespace oneflow
