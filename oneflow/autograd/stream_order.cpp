#include "oneflow/autograd/stream_order.h"

#include <algorithm>

namespace oneflow::autograd {

Stream* StreamOrder::Enter(Device device, const Node& node) {
  if (device.type != DeviceType::kCuda || Tracing()) return nullptr;
  // No step has changed a device's stream before it is first seen here.
  if (std::ranges::find(callers_, device, &Stream::device) == callers_.end())
    callers_.push_back(&CurrentStream(device));
  Stream* caller = *std::ranges::find(callers_, device, &Stream::device);
  Stream* stream = node.stream() && node.stream()->device() == device ? node.stream() : caller;
  if (stream != caller && std::ranges::find(others_, stream) == others_.end())
    others_.push_back(stream);
  return stream;
}

Stream* StreamOrder::StreamFor(const Node& node) {
  if (node.stream()) return Enter(node.stream()->device(), node);
  return node.outputs.empty() ? nullptr : Enter(node.outputs[0].meta.device, node);
}

Stream* StreamOrder::HandOver(Device device, const Node& node) {
  Stream* stream = Enter(device, node);
  if (stream) stream->WaitFor(CurrentStream(device));
  return stream;
}

void StreamOrder::Join() {
  for (Stream* other : others_)
    (*std::ranges::find(callers_, other->device(), &Stream::device))->WaitFor(*other);
}

}  // namespace oneflow::autograd
