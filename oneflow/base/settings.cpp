#include "oneflow/base/settings.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <string_view>

#include "oneflow/base/error.h"
#include "oneflow/base/machine.h"

namespace oneflow {
namespace {

// OpenMP ends the process when it cannot start a thread, so absurd counts never reach it.
constexpr int64_t kMaxThreads = 1024;

std::atomic<PackingMode>& PackingSetting() {
  static std::atomic<PackingMode> mode = [] {
    const std::string_view name = Environment("ONEFLOW_PACKING");
    if (name == "off") return PackingMode::kOff;
    return name == "always" ? PackingMode::kAlways : PackingMode::kAuto;
  }();
  return mode;
}

std::atomic<bool>& WinogradSetting() {
  static std::atomic<bool> enabled = Environment("ONEFLOW_WINOGRAD") != "0";
  return enabled;
}

std::atomic<int>& ThreadSetting() {
  static std::atomic<int> count = [] {
    const char* text = std::getenv("OMP_NUM_THREADS");
    const int64_t asked = text ? std::strtoll(text, nullptr, 10) : 0;
    return static_cast<int>(std::min(asked > 0 ? asked : UsableCores(), kMaxThreads));
  }();
  return count;
}

}  // namespace

std::string_view Environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

PackingMode GetPackingMode() { return PackingSetting().load(std::memory_order_relaxed); }
void SetPackingMode(PackingMode mode) { PackingSetting() = mode; }

bool WinogradEnabled() { return WinogradSetting().load(std::memory_order_relaxed); }
void SetWinogradEnabled(bool enabled) { WinogradSetting() = enabled; }

int NumThreads() { return ThreadSetting().load(std::memory_order_relaxed); }

void SetNumThreads(int64_t count) {
  Require(count >= 1 && count <= kMaxThreads, "expected between 1 and ", kMaxThreads,
          " threads, but got ", count);
  ThreadSetting() = static_cast<int>(count);
}

}  // namespace oneflow
