#pragma once

#include <optional>

#include "oneflow/device/device.h"

namespace oneflow::python {

// That of this thread's factories, if the user has chosen one.
std::optional<Device> DefaultDevice();

}  // namespace oneflow::python
