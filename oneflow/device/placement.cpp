#include "oneflow/device/placement.h"

#include <algorithm>
#include <deque>

#include "oneflow/device/backend.h"

namespace oneflow {
namespace {

struct Entry {
  Placement placement;
  Device device;
};

// Guarded by the host lock. Never freed, since tensors may outlive static objects.
std::deque<Entry>& Entries() {
  static auto* const entries = new std::deque<Entry>;
  return *entries;
}

void AppendNested(std::string& text, const Placement& placement, size_t axis,
                  const int64_t*& rank) {
  if (axis == placement.mesh.size()) return AppendTo(text, *rank++);
  text += '[';
  for (int64_t i = 0; i < placement.mesh[axis]; ++i) {
    if (i > 0) text += ", ";
    AppendNested(text, placement, axis + 1, rank);
  }
  text += ']';
}

}  // namespace

int64_t Placement::PositionOf(int64_t rank) const {
  const int64_t* const found = std::ranges::find(ranks, rank);
  return found == ranks.end() ? -1 : found - ranks.begin();
}

Dims Placement::CoordinatesAt(int64_t position) const {
  Dims coordinates(mesh.size());
  for (size_t axis = mesh.size(); axis-- > 0; position /= mesh[axis])
    coordinates[axis] = position % mesh[axis];
  return coordinates;
}

Dims Placement::RanksAlong(size_t axis, int64_t position) const {
  const int64_t step = ContiguousStrides(mesh)[axis];
  const int64_t first = position - CoordinatesAt(position)[axis] * step;
  Dims line;
  for (int64_t i = 0; i < mesh[axis]; ++i) line.push_back(ranks[first + i * step]);
  return line;
}

Device GlobalDevice(const Placement& placement) {
  Require(!placement.mesh.empty() && placement.size() > 0 &&
              CheckedNumel(placement.mesh) == placement.size(),
          "the ranks ", placement.ranks, " do not fill a mesh of shape ", placement.mesh);
  Device device = ResolveDevice({placement.type});
  for (const auto& [known, its_device] : Entries()) {
    if (known.type == placement.type && known.mesh == placement.mesh &&
        known.ranks == placement.ranks) {
      return its_device;
    }
  }
  Require(Entries().size() < UINT16_MAX, "a process can use at most ", UINT16_MAX, " placements");
  device.placement = static_cast<uint16_t>(Entries().size() + 1);
  Entries().push_back({placement, device});
  return device;
}

const Placement& PlacementOf(Device device) {
  Require(device.is_global(), "expected a global tensor, but got a local one");
  return Entries()[device.placement - 1].placement;
}

Device Retyped(Device device, DeviceType type) {
  if (device.type == type) return device;
  Placement placement = PlacementOf(device);
  placement.type = type;
  return GlobalDevice(placement);
}

void AppendTo(std::string& text, const Placement& placement) {
  text += Join({"placement(type=\"", NameOf(placement.type), "\", ranks="});
  const int64_t* rank = placement.ranks.data();
  AppendNested(text, placement, 0, rank);
  text += ')';
}

}  // namespace oneflow
