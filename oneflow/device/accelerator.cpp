#include "oneflow/device/accelerator.h"

#include <map>
#include <mutex>

#include "oneflow/base/fork_safe_mutex.h"

namespace oneflow {
namespace {

struct Generators {
  std::mutex& mutex = NewForkSafeMutex();
  uint64_t seed = Generator::kDefaultSeed;
  std::map<std::pair<DeviceType, int8_t>, Generator> by_device;
};

Generators& AllGenerators() {
  static auto* const generators = new Generators;
  return *generators;
}

}  // namespace

Generator& AcceleratorGenerator(Device device) {
  Generators& all = AllGenerators();
  const std::lock_guard lock(all.mutex);
  return all.by_device.try_emplace({device.type, device.index}, device, all.seed).first->second;
}

void SeedAcceleratorGenerators(uint64_t seed) {
  Generators& all = AllGenerators();
  const std::lock_guard lock(all.mutex);
  all.seed = seed;
  for (auto& [device, generator] : all.by_device) generator.SetState({seed, 0});
}

Accelerator& AcceleratorFor(DeviceType type) {
  Accelerator* accelerator = BackendFor(type).accelerator();
  Require(accelerator != nullptr, "expected an accelerator, but got '", NameOf(type), "'");
  return *accelerator;
}

CurrentStreamScope::CurrentStreamScope(Stream* stream) {
  if (!stream) return;
  Stream& current = CurrentStream(stream->device());
  if (&current == stream) return;
  AcceleratorFor(stream->device().type).SetCurrentStream(*stream);
  previous_ = &current;
}

CurrentStreamScope::~CurrentStreamScope() {
  if (previous_) AcceleratorFor(previous_->device().type).SetCurrentStream(*previous_);
}

AcceleratorSettings& Settings() {
  static constinit AcceleratorSettings settings;
  return settings;
}

}  // namespace oneflow
