#pragma once

#include "oneflow/device/placement.h"

namespace oneflow::global {

// The device of a placement, whose ranks must be distinct ranks of the job. The first call puts the
// global interpreter into the chain, so programs without global tensors pay nothing for it.
Device UsePlacement(const Placement& placement);

}  // namespace oneflow::global
