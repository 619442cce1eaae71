#include <algorithm>

#include "oneflow/graph/passes/passes.h"

namespace oneflow::graph {

void UploadScalars(Job& job) {
  const auto on_host = [](const Operand& input) {
    return input.present() && input.meta.device.is_cpu();
  };
  const auto mixes = [&](const Node& node) {
    return !node.device.is_cpu() && !node.is("copy") && !node.is("assign") &&
           std::ranges::any_of(node.inputs, on_host);
  };
  if (std::ranges::none_of(job.nodes, mixes)) return;
  for (Node& node : std::exchange(job.nodes, {})) {
    for (Operand& input : mixes(node) ? std::span(node.inputs) : std::span<Operand>()) {
      if (!on_host(input) || !input.meta.shape.empty() ||
          std::ranges::count(node.updates, input.value, &Update::before) > 0)
        continue;
      job.nodes.push_back(
          CopyNode(job, input, {{}, {}, input.meta.dtype, node.device}, node.origin));
      input = job.nodes.back().outputs[0];
    }
    job.nodes.push_back(std::move(node));
  }
}

}  // namespace oneflow::graph
