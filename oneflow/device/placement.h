#pragma once

#include "oneflow/base/shape.h"
#include "oneflow/device/device.h"

namespace oneflow {

// The ranks that hold a global tensor, arranged as a mesh. A position is an index into `ranks`.
struct Placement {
  int64_t size() const { return ranks.ssize(); }
  // -1 for a rank that is not in it.
  int64_t PositionOf(int64_t rank) const;
  Dims CoordinatesAt(int64_t position) const;
  // The line of the mesh that runs through `position`.
  Dims RanksAlong(size_t axis, int64_t position) const;

  DeviceType type;
  Dims mesh;
  Dims ranks;  // In row-major order.
};

// The device that tensors on this placement report. On a GPU, this rank's pieces lie on the device
// that was current when it first asked.
Device GlobalDevice(const Placement& placement);
// It lives as long as the process.
const Placement& PlacementOf(Device device);
// The same ranks with devices of another type.
Device Retyped(Device device, DeviceType type);

void AppendTo(std::string& text, const Placement& placement);

}  // namespace oneflow
