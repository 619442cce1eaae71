#include "oneflow/dispatch/kernel.h"

#include <map>
#include <string>

namespace oneflow {
namespace {

std::map<std::string, KernelSet>& Registry() {
  static auto* const registry = new std::map<std::string, KernelSet>;
  return *registry;
}

}  // namespace

KernelSet& KernelsFor(std::string_view op_name) { return Registry()[std::string(op_name)]; }

std::vector<std::string_view> KernelNames(DeviceType type) {
  std::vector<std::string_view> names;
  for (const auto& [name, kernels] : Registry()) {
    if (kernels[static_cast<int>(type)].run) names.push_back(name);
  }
  return names;
}

}  // namespace oneflow
