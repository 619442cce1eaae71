#include "oneflow/device/device.h"

#include <array>
#include <charconv>

#include "oneflow/device/placement.h"

namespace oneflow {

std::string_view NameOf(DeviceType type) {
  static constexpr std::array<std::string_view, kNumDeviceTypes> kNames = {"cpu", "meta", "cuda"};
  return kNames[static_cast<int>(type)];
}

Device Device::WithIndex(DeviceType type, int64_t index) {
  Require(index >= 0 && index <= INT8_MAX, "a device index must be between 0 and ", INT8_MAX,
          ", but got ", index);
  return {type, static_cast<int8_t>(index)};
}

Device Device::Parse(std::string_view text) {
  const size_t colon = text.find(':');
  for (int i = 0; i < kNumDeviceTypes; ++i) {
    const auto type = static_cast<DeviceType>(i);
    if (text.substr(0, colon) != NameOf(type)) continue;
    if (colon == text.npos) return {type};
    int64_t index = 0;
    const auto [end, error] = std::from_chars(text.begin() + colon + 1, text.end(), index);
    if (error == std::errc() && end == text.end()) return WithIndex(type, index);
  }
  Fail("expected a device such as 'cpu', 'meta' or 'cuda:0', but got '", text, "'");
}

void AppendTo(std::string& text, Device device) {
  if (device.is_global()) return AppendTo(text, PlacementOf(device));
  text += NameOf(device.type);
  if (device.index >= 0) text += Join({":", device.index});
}

}  // namespace oneflow
