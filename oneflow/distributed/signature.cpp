#include "oneflow/distributed/signature.h"

namespace oneflow::distributed {

// FNV-1a.
uint64_t Digest(std::string_view text) {
  uint64_t digest = 0xcbf29ce484222325;
  for (const uint8_t byte : text) digest = (digest ^ byte) * 0x100000001b3;
  return digest;
}

Signature::Signature(std::string_view text) : digest(Digest(text)) {
  text.copy(letters.data(), letters.size());
}

Signature::Signature(std::string_view call, DType dtype, DeviceType device, const Dims* shape) {
  const auto describe = [&](const Dims& sizes) {
    return Join({call, " of ", dtype, shape ? Join({" ", sizes}) : "", " on ", NameOf(device)});
  };
  const Dims sizes = shape ? *shape : Dims();
  Dims telling;
  for (const int64_t size : sizes) {
    if (size != 1) telling.push_back(size);
  }
  *this = Signature(describe(sizes));
  if (telling.size() < sizes.size()) digest = Digest(describe(telling));
}

}  // namespace oneflow::distributed
