#include "oneflow/base/logging.h"

#include <glog/logging.h>

namespace oneflow {

// glog is left uninitialised on purpose: it then writes to standard error and creates no files.
void LogVerbose(int level, std::initializer_list<MessagePart> parts) {
  if (FLAGS_v >= level) LOG(INFO) << Join(parts);
}

}  // namespace oneflow
