#include "oneflow/base/host.h"

namespace oneflow {

HostCallbacks& Host() {
  static constinit HostCallbacks callbacks;
  return callbacks;
}

}  // namespace oneflow
