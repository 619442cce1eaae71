#include <numeric>

#include "oneflow/graph/node_ops.h"
#include "oneflow/graph/passes/passes.h"

namespace oneflow::graph {
namespace {

class InPlaceRestoration {
 public:
  explicit InPlaceRestoration(Job& job)
      : job_(job), facts_(Analyze(job)), names_(job.values.size()) {
    std::iota(names_.begin(), names_.end(), 0);
  }

  void Run() {
    std::vector<Node> nodes = std::exchange(job_.nodes, {});
    job_.nodes.reserve(nodes.size());
    for (NodeId id = 0; Node & node : nodes) {
      const SmallVector<Update, 1> traced = node.updates;
      ForEachRead(node, [&](ValueId& value) { value = names_[value]; });
      for (size_t i = 0; i < traced.size(); ++i) {
        const ValueId before = node.updates[i].before;
        if (job_.values[before].source == Source::kConstant) {
          const ValueId copy = Copy(job_.BytesOf(before), node).value;
          ForEachRead(node, [&](ValueId& value) { value = value == before ? copy : value; });
        } else if (facts_[traced[i].before].last_reader > id) {
          // The write keeps the memory, which may be state, and later readers get a copy.
          names_[traced[i].before] = Copy(job_.BytesOf(before), node).value;
        }
      }
      if (node.has_dest()) SeparateOverlaps(node);
      job_.nodes.push_back(std::move(node));
      ++id;
    }
    ForEachResult(job_, [&](ValueId& value) { value = names_[value]; });
  }

 private:
  Operand Copy(const Operand& source, const Node& reader) {
    TensorMeta meta = source.meta;
    meta.strides = ContiguousStrides(meta.shape);
    job_.nodes.push_back(CopyNode(job_, source, meta, reader.origin));
    return job_.nodes.back().outputs[0];
  }

  // As in eager mode, `x[1:] += x[:-1]` gets the result that it would have out of place.
  void SeparateOverlaps(Node& node) {
    Operand dest = node.outputs[0];
    dest.value = node.updates[0].before;
    const auto [begin, end] = ByteRange(dest);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Operand& input = node.inputs[i];
      if (input.value != dest.value || (input == dest && (i == 0 || FindFunctor(node)))) continue;
      const auto [from, to] = ByteRange(input);
      if (from < end && begin < to) input = Copy(input, node);
    }
  }

  Job& job_;
  std::vector<ValueFacts> facts_;
  std::vector<ValueId> names_;
};

}  // namespace

void RestoreInPlace(Job& job) { InPlaceRestoration(job).Run(); }

}  // namespace oneflow::graph
