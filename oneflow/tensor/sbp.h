#pragma once

#include "oneflow/device/placement.h"

namespace oneflow {

// How a tensor lies along one axis of a mesh: split along the dimension of this number, or one of
// the two below.
using Sbp = int64_t;
inline constexpr Sbp kBroadcast = -1;
inline constexpr Sbp kPartial = -2;  // The value is the sum of the pieces; for bools, their "or".
constexpr bool IsSplit(Sbp sbp) { return sbp >= 0; }

// One for each axis of a mesh. The outermost axis splits first.
using NdSbp = Dims;

inline NdSbp AllBroadcast(const Placement& placement) {
  NdSbp sbp(placement.mesh.size(), kBroadcast);
  return sbp;
}
NdSbp WithoutPartial(NdSbp sbp);
// Raises unless it suits a tensor of this shape on this placement.
void RequireValid(const NdSbp& sbp, const Placement& placement, const Dims& shape);
std::string DescribeSbp(const NdSbp& sbp);

// Where part `index` of `parts` starts. The first `length % parts` parts are longer by one.
constexpr int64_t PartStart(int64_t length, int64_t parts, int64_t index) {
  return index * (length / parts) + (index < length % parts ? index : length % parts);
}
constexpr int64_t PartLength(int64_t length, int64_t parts, int64_t index) {
  return PartStart(length, parts, index + 1) - PartStart(length, parts, index);
}

// A box within a tensor.
struct Region {
  Dims start;
  Dims shape;
};
// What the rank at `position` holds.
Region RegionOf(const Dims& shape, const Placement& placement, const NdSbp& sbp, int64_t position);
// Whether the rank at `position` is the first along each partial axis: the one that takes what must
// be counted once.
bool LeadsPartials(const Placement& placement, const NdSbp& sbp, int64_t position);

}  // namespace oneflow
