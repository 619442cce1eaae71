#include "oneflow/autograd/node.h"

namespace oneflow::autograd {
namespace {

std::atomic<uint64_t> next_sequence{0};

}  // namespace

Node::Node() : sequence_(next_sequence.fetch_add(1, std::memory_order_relaxed)) {}

Node::~Node() {
  // A long chain would overflow the stack if each node freed the next, so the first one to die
  // strips the others of their inputs and frees them in a loop.
  SmallVector<Ref<Node>, 4> orphans;
  const auto adopt_inputs = [&](Node& node) {
    for (Edge& edge : node.inputs) {
      if (edge) orphans.push_back(std::move(edge.node));
    }
  };
  adopt_inputs(*this);
  while (!orphans.empty()) {
    const Ref<Node> node = std::move(orphans.back());
    orphans.pop_back();
    if (node->use_count() == 1) adopt_inputs(*node);
  }
}

}  // namespace oneflow::autograd
