#include "oneflow/autograd/node.h"

namespace oneflow::autograd {
namespace {

std::atomic<uint64_t> next_sequence{1};
std::atomic<bool> anomaly_enabled{false};
std::atomic<bool> anomaly_checks_nan{true};

void (*node_adopter)(Node&) = [](Node&) {};

struct Graveyard {
  Node* first = nullptr;
  bool being_emptied = false;
};
constinit thread_local Graveyard graveyard;

}  // namespace

void Node::Connect(Edges edges) {
  inputs = std::move(edges);
  sequence_ = next_sequence.fetch_add(1, std::memory_order_relaxed);
  if (AnomalyEnabled()) forward_stack_ = std::make_unique<std::string>(Host().describe_stack());
}

void Node::NoteStream() {
  for (const NodeOutput& output : outputs) {
    if (output.meta.device.type != DeviceType::kCuda) continue;
    stream_ = &CurrentStream(output.meta.device);
    return;
  }
}

void Node::AttachHost(void* object) {
  host_object_ = object;
  for (size_t i = 0; i < count_; ++i) Host().retain(object);
}

void Node::JoinHostGraph(bool holds_host_objects) {
  const auto has_object = [](const Edge& edge) { return edge && edge.node->host_object(); };
  if (!host_object_ && (holds_host_objects || std::ranges::any_of(inputs, has_object)))
    node_adopter(*this);
}

void SetNodeAdopter(void (*adopt)(Node&)) { node_adopter = adopt; }

// A long chain would overflow the stack if each node freed the next. So the nodes that die while
// one is being freed only queue up, and the first call frees them all in a loop.
void Node::Destroy() {
  Graveyard& queue = graveyard;
  next_to_destroy_ = std::exchange(queue.first, this);
  if (std::exchange(queue.being_emptied, true)) return;
  while (queue.first) delete std::exchange(queue.first, queue.first->next_to_destroy_);
  queue.being_emptied = false;
}

void SetAnomalyMode(bool enabled, bool check_nan) {
  anomaly_enabled = enabled;
  anomaly_checks_nan = check_nan;
}

bool AnomalyEnabled() { return anomaly_enabled.load(std::memory_order_relaxed); }
bool AnomalyChecksNan() { return anomaly_checks_nan.load(std::memory_order_relaxed); }

}  // namespace oneflow::autograd
