#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace oneflow {

// Meta tensors have shapes and no data. A type without a registered back end can still be named.
enum class DeviceType : uint8_t { kCpu, kMeta, kCuda };
inline constexpr int kNumDeviceTypes = 3;

struct Device {
  DeviceType type = DeviceType::kCpu;
  int8_t index = -1;  // -1: none was given.
  // If not 0, this is the device of a global tensor: see Note [Global tensors].
  uint16_t placement = 0;

  // Accepts "cpu", "cuda:1" and the like.
  static Device Parse(std::string_view text);
  // Checks the index's range.
  static Device WithIndex(DeviceType type, int64_t index);

  bool is_cpu() const { return type == DeviceType::kCpu; }
  bool is_meta() const { return type == DeviceType::kMeta; }
  bool is_global() const { return placement != 0; }
  // Where this rank's pieces of a global tensor lie.
  Device local() const { return {type, index}; }
  bool operator==(const Device&) const = default;
};

std::string_view NameOf(DeviceType type);
void AppendTo(std::string& text, Device device);

}  // namespace oneflow
