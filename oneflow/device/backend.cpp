#include "oneflow/device/backend.h"

#include <array>

#include "oneflow/base/host.h"

namespace oneflow {
namespace {

constinit std::array<Backend*, kNumDeviceTypes> backends{};

}  // namespace

void RegisterBackend(DeviceType type, Backend& backend) {
  backends[static_cast<int>(type)] = &backend;
}

Backend& BackendFor(DeviceType type) {
  Backend*& backend = backends[static_cast<int>(type)];
  if (!backend) [[unlikely]] {
    if (type != DeviceType::kMeta) Host().load_backend(NameOf(type));
    Require(backend != nullptr, "this build of OneFlow has no back end for '", NameOf(type),
            "' devices");
  }
  return *backend;
}

Device ResolveDevice(Device device) {
  if (device.is_global()) return device;
  return device.is_meta() ? Device{DeviceType::kMeta} : BackendFor(device.type).Resolve(device);
}

}  // namespace oneflow
