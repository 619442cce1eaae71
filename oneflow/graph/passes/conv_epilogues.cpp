#include <algorithm>

#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/graph/passes/passes.h"

namespace oneflow::graph {
namespace {

const OpExpr kFusedConv{.name = "conv2d_fused"};
const OpExpr kPackWeight{.name = "conv2d_pack_weight"};

enum Input : uint8_t { kImages, kWeight, kBias, kAddend };

bool BackendTakes(const Node& node) {
  const Kernel& kernel = node.kernel();
  if (!kernel.run) return false;
  std::vector<TensorArg> args;
  AppendArgs(args, node);
  const std::span<const TensorArg> all(args);
  Stream& stream = CurrentStream(node.device);
  const StreamThreadScope scope(stream);
  return kernel.accepts(
      {stream, all.first(node.inputs.size()), all.subspan(node.inputs.size()), node.attrs});
}

class EpilogueFusion {
 public:
  explicit EpilogueFusion(Job& job)
      : job_(job),
        facts_(Analyze(job)),
        invariant_(FindInvariants(job, facts_)),
        packings_(job.nodes.size()) {}

  void Run() {
    // From the end, so that of two convolutions that meet in a sum, the later takes it.
    for (auto id = static_cast<NodeId>(job_.nodes.size()); id-- > 0;) {
      const Node& node = job_.nodes[id];
      if (node.op && node.is("conv2d") && node.outputs[0].meta.dtype == DType::kFloat32) Fuse(id);
    }
    std::vector<Node> nodes = std::exchange(job_.nodes, {});
    for (size_t id = 0; id < nodes.size(); ++id) {
      if (std::optional<Node>& packing = packings_[id]) job_.nodes.push_back(std::move(*packing));
      if (nodes[id].op) job_.nodes.push_back(std::move(nodes[id]));
    }
  }

 private:
  // The only reader of `result`, if it is the op `name` on tensors that are all laid out like it.
  NodeId SoleReader(const Operand& result, std::string_view name, Section section) const {
    const ValueFacts& facts = facts_[result.value];
    if (facts.reads != 1 || facts.is_result) return kNoNode;
    const Node& node = job_.nodes[facts.last_reader];
    const bool fits = node.op && node.is(name) && node.updates.empty() &&
                      node.origin.section == section && node.outputs[0].meta == result.meta &&
                      std::ranges::all_of(node.inputs, [&](const Operand& input) {
                        return input.present() && input.meta == result.meta;
                      });
    return fits ? facts.last_reader : kNoNode;
  }

  void Fuse(NodeId conv) {
    Node fused = job_.nodes[conv];
    fused.op = &kFusedConv;
    fused.inputs.emplace_back();
    FusedConvAttrs attrs{fused.attrs.As<ConvAttrs>(), fused.inputs[kBias].present()};
    SmallVector<NodeId, 3> members{conv};
    const auto absorb = [&](std::string_view name) {
      const NodeId reader = SoleReader(fused.outputs[0], name, fused.origin.section);
      if (reader == kNoNode) return false;
      for (const Operand& input : job_.nodes[reader].inputs) {
        if (input.value != fused.outputs[0].value) fused.inputs[kAddend] = input;
      }
      fused.outputs[0] = job_.nodes[reader].outputs[0];
      members.push_back(reader);
      return true;
    };
    attrs.has_addend = absorb("add");
    attrs.relu = absorb("relu");
    const bool fixed_weight = invariant_[fused.inputs[kWeight].value];
    fused.attrs = Attrs(attrs);
    if ((members.size() == 1 && !fixed_weight) || !BackendTakes(fused)) return;
    if (fixed_weight) packings_[members.back()] = PackWeight(fused);
    for (const NodeId member : members) job_.nodes[member].op = nullptr;
    job_.nodes[members.back()] = std::move(fused);
  }

  std::optional<Node> PackWeight(Node& fused) {
    auto attrs = fused.attrs.As<FusedConvAttrs>();
    attrs.packed_weight = true;
    TensorMeta meta = fused.inputs[kWeight].meta;
    meta.strides = ContiguousStrides(meta.shape);
    Node pack{.op = &kPackWeight,
              .attrs = Attrs(attrs, fused.inputs[kImages].meta.shape, fused.outputs[0].meta.shape),
              .device = fused.device,
              .inputs = {fused.inputs[kWeight]},
              .outputs = {job_.AddResult(meta)},
              .origin = fused.origin};
    if (!BackendTakes(pack)) return std::nullopt;
    fused.attrs = Attrs(attrs);
    fused.inputs[kWeight] = pack.outputs[0];
    return pack;
  }

  Job& job_;
  std::vector<ValueFacts> facts_;
  std::vector<bool> invariant_;
  std::vector<std::optional<Node>> packings_;  // What comes before each node.
};

}  // namespace

void FuseConvEpilogues(Job& job) {
  if (std::ranges::any_of(job.nodes, [](const Node& node) { return node.is("conv2d"); }))
    EpilogueFusion(job).Run();
}

}  // namespace oneflow::graph
