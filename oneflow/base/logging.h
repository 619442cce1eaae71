#pragma once

#include <initializer_list>

#include "oneflow/base/error.h"

namespace oneflow {

// Writes a line to standard error if the environment variable GLOG_v is at least `level`.
void LogVerbose(int level, std::initializer_list<MessagePart> parts);

}  // namespace oneflow
