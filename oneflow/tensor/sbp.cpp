#include "oneflow/tensor/sbp.h"

#include <algorithm>

namespace oneflow {

NdSbp WithoutPartial(NdSbp sbp) {
  std::ranges::replace(sbp, kPartial, kBroadcast);
  return sbp;
}

void RequireValid(const NdSbp& sbp, const Placement& placement, const Dims& shape) {
  Require(sbp.size() == placement.mesh.size(), "expected one sbp for each of the ",
          placement.mesh.size(), " axes of ", placement, ", but got ", DescribeSbp(sbp));
  for (const Sbp each : sbp) {
    Require(each >= kPartial && each < shape.ssize(), "the split axis ", each,
            " is out of range for a tensor of shape ", shape);
  }
}

std::string DescribeSbp(const NdSbp& sbp) {
  std::string text = "(";
  for (const Sbp each : sbp) {
    if (text.size() > 1) text += ", ";
    text += IsSplit(each)      ? Join({"split(", each, ")"})
            : each == kPartial ? "partial_sum"
                               : "broadcast";
  }
  return text + ")";
}

Region RegionOf(const Dims& shape, const Placement& placement, const NdSbp& sbp, int64_t position) {
  Region region{Dims(shape.size(), 0), shape};
  const Dims coordinates = placement.CoordinatesAt(position);
  for (size_t axis = 0; axis < sbp.size(); ++axis) {
    if (!IsSplit(sbp[axis])) continue;
    int64_t& length = region.shape[sbp[axis]];
    region.start[sbp[axis]] += PartStart(length, placement.mesh[axis], coordinates[axis]);
    length = PartLength(length, placement.mesh[axis], coordinates[axis]);
  }
  return region;
}

bool LeadsPartials(const Placement& placement, const NdSbp& sbp, int64_t position) {
  const Dims coordinates = placement.CoordinatesAt(position);
  for (size_t axis = 0; axis < sbp.size(); ++axis) {
    if (sbp[axis] == kPartial && coordinates[axis] > 0) return false;
  }
  return true;
}

}  // namespace oneflow
