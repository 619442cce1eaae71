#include "oneflow/device/plugin.h"

#include <dlfcn.h>

#include <utility>
#include <vector>

#include "oneflow/base/build_id.h"
#include "oneflow/base/error.h"

namespace oneflow {
namespace {

// Guarded by the host lock.
struct Loading {
  std::string build_id;
  std::vector<std::pair<void (*)(const void*), const void*>> registrations;
};

Loading& Pending() {
  static auto* const loading = new Loading;
  return *loading;
}

}  // namespace

void DeferUntilPluginIsChecked(void (*registration)(const void*), const void* argument) {
  Pending().registrations.emplace_back(registration, argument);
}

void DeclarePluginBuild(const char* build_id) { Pending().build_id = build_id; }

void LoadPlugin(const std::string& path) {
  if (!dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) Fail(std::string(dlerror()));
  const Loading loaded = std::exchange(Pending(), {});
  Require(!loaded.build_id.empty(), path, " is not a plugin of OneFlow, or has been loaded before");
  Require(loaded.build_id == kBuildId, path, " is from the build ", loaded.build_id,
          " of OneFlow, but this is ", kBuildId, ". Build both again");
  for (const auto& [registration, argument] : loaded.registrations) registration(argument);
}

}  // namespace oneflow
