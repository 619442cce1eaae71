#pragma once

#include <string_view>
#include <vector>

#include "oneflow/device/device.h"

namespace oneflow {

// The primitives, those that only graphs make included, for which a back end has registered a
// kernel.
std::vector<std::string_view> KernelNames(DeviceType type);

}  // namespace oneflow
