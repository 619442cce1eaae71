#pragma once

#include <array>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "oneflow/base/attrs.h"
#include "oneflow/device/backend.h"

namespace oneflow {

// A tensor as a kernel sees it: plain data that stays valid without the host lock.
struct TensorArg {
  std::byte* data = nullptr;
  Dims shape;
  Dims strides;
  DType dtype{};
  bool present = false;  // False for an optional input that was not given.
  int block = 0;         // If not 0, the data is packed: see Note [Packed storage].
  // The kernel's own, except for a 0-dim CPU input and in a copy.
  Device device;

  int64_t rank() const { return shape.ssize(); }
  int64_t numel() const { return Product(shape); }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }
};

// What a kernel worked out once for a call that a graph repeats.
struct KernelPlan {
  virtual ~KernelPlan() = default;
};

// Inputs have any strides and are never written, except those that OpExpr::writes names. An
// output either is the same memory as an input, element for element, or overlaps none of them.
struct KernelCall {
  Stream& stream;
  std::span<const TensorArg> in;
  std::span<const TensorArg> out;
  const Attrs& attrs;
  const void* kernel_data;
  RandomKey random;
  const KernelPlan* plan = nullptr;  // From Kernel::prepare.
  // In work that is captured to be replayed: where on the device to read the key, in place of
  // `random`.
  const RandomKey* random_on_device = nullptr;
};

// How a kernel deals with packed storage.
enum class PackedUse : uint8_t {
  kNone,        // Its inputs are unpacked for it.
  kReads,       // It takes any argument packed or plain.
  kPropagates,  // Likewise, and outputs are better packed when an input is.
  kProduces,    // Likewise, and outputs that compute in float32 are better packed in any case.
};

struct Kernel {
  void (*run)(const KernelCall&) = nullptr;
  PackedUse packed = PackedUse::kNone;
  // For kernels that share `run` with a family: which member this is.
  const void* data = nullptr;
  // The inputs whose memory the first output may take, if it has the same layout. One bit each.
  uint32_t overwrites = 0;

  // For ops that only graphs make. These see a call without addresses, and may be null.
  bool (*accepts)(const KernelCall&) = nullptr;
  std::unique_ptr<KernelPlan> (*prepare)(const KernelCall&) = nullptr;
};

using KernelSet = std::array<Kernel, kNumDeviceTypes>;

// Ops and back ends know each other only by name. Whichever asks first creates the entry, and its
// address never changes.
KernelSet& KernelsFor(std::string_view op_name);
// The primitives, those that only graphs make included, for which a back end has a kernel.
std::vector<std::string_view> KernelNames(DeviceType type);

// Registers a kernel when its library is loaded.
struct KernelRegistration {
  KernelRegistration(std::string_view op_name, DeviceType type, const Kernel& kernel) {
    KernelsFor(op_name)[static_cast<int>(type)] = kernel;
  }
};

}  // namespace oneflow
