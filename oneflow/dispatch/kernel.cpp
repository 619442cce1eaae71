#include "oneflow/dispatch/kernel.h"

#include <map>
#include <string>

namespace oneflow {

KernelSet& KernelsFor(std::string_view op_name) {
  static auto* const registry = new std::map<std::string, KernelSet>;
  return (*registry)[std::string(op_name)];
}

}  // namespace oneflow
