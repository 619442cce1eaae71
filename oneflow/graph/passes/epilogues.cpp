#include <algorithm>

#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/dispatch/pointwise.h"
#include "oneflow/graph/passes/passes.h"

namespace oneflow::graph {
namespace {

const OpExpr kFusedConv{.name = "conv2d_fused"};
const OpExpr kPackWeight{.name = "conv2d_pack_weight"};
const OpExpr kFusedNorm{.name = "batch_norm_fused"};
const OpExpr kFusedNormBackward{.name = "batch_norm_fused_backward"};

enum ConvInput : uint8_t { kImages, kWeight, kBias };

bool BackendTakes(const Node& node) {
  const Kernel& kernel = node.kernel();
  if (!kernel.run || !kernel.accepts) return kernel.run != nullptr;
  std::vector<TensorArg> args;
  AppendArgs(args, node);
  const std::span<const TensorArg> all(args);
  Stream& stream = CurrentStream(node.device);
  const StreamThreadScope scope(stream);
  return kernel.accepts(
      {stream, all.first(node.inputs.size()), all.subspan(node.inputs.size()), node.attrs});
}

bool HasEpilogues(const Node& node) {
  return node.op &&
         (node.is("conv2d") || node.is("batch_norm") || node.is("batch_norm_backward")) &&
         node.outputs[0].meta.dtype == DType::kFloat32;
}

class EpilogueFusion {
 public:
  explicit EpilogueFusion(Job& job)
      : job_(job),
        facts_(Analyze(job)),
        invariant_(FindInvariants(job, facts_)),
        packings_(job.nodes.size()) {}

  void Run() {
    // From the end, so that of two nodes that meet in a sum, the later takes it.
    for (auto id = static_cast<NodeId>(job_.nodes.size()); id-- > 0;) {
      const Node& node = job_.nodes[id];
      if (!HasEpilogues(node)) continue;
      if (node.is("conv2d")) {
        FuseConv(id);
      } else if (node.is("batch_norm")) {
        FuseNorm(id);
      } else {
        FuseNormBackward(id);
      }
    }
    std::vector<Node> nodes = std::exchange(job_.nodes, {});
    for (size_t id = 0; id < nodes.size(); ++id) {
      if (std::optional<Node>& packing = packings_[id]) job_.nodes.push_back(std::move(*packing));
      if (nodes[id].op) job_.nodes.push_back(std::move(nodes[id]));
    }
  }

 private:
  // A node with what it has absorbed. The addend, if any, is its last input.
  struct Chain {
    Node fused;
    SmallVector<NodeId, 3> members;
    bool has_addend = false;
    bool relu = false;
  };

  // Whether `node` is the op `name`, on tensors that are all laid out like `like`.
  static bool IsPlain(const Node& node, std::string_view name, const TensorMeta& like,
                      Section section) {
    return node.op && node.is(name) && node.updates.empty() && node.origin.section == section &&
           node.outputs[0].meta == like &&
           node.attrs.As<pointwise::PointwiseAttrs>().scalar_slots == 0 &&
           std::ranges::all_of(node.inputs, [&](const Operand& input) {
             return !input.present() || (input.meta == like && input.offset == 0);
           });
  }

  // The chain runs where its last member stood, which must be before `limit`.
  Chain Absorb(NodeId first, const OpExpr& op, NodeId limit) const {
    Chain chain{job_.nodes[first], {first}};
    Node& fused = chain.fused;
    fused.op = &op;
    fused.inputs.emplace_back();
    const auto absorb = [&](std::string_view name) {
      const ValueFacts& result = facts_[fused.outputs[0].value];
      if (result.reads != 1 || result.last_reader >= limit) return false;
      const Node& reader = job_.nodes[result.last_reader];
      if (!IsPlain(reader, name, fused.outputs[0].meta, fused.origin.section)) return false;
      for (const Operand& input : reader.inputs) {
        if (input.value != fused.outputs[0].value) fused.inputs.back() = input;
      }
      fused.outputs[0] = reader.outputs[0];
      chain.members.push_back(result.last_reader);
      return true;
    };
    chain.has_addend = absorb("add");
    chain.relu = absorb("relu");
    return chain;
  }

  void Replace(Chain chain) {
    for (const NodeId member : chain.members) job_.nodes[member].op = nullptr;
    job_.nodes[chain.members.back()] = std::move(chain.fused);
  }

  void FuseConv(NodeId id) {
    Chain chain = Absorb(id, kFusedConv, static_cast<NodeId>(job_.nodes.size()));
    Node& fused = chain.fused;
    fused.attrs = Attrs(FusedConvAttrs{fused.attrs.As<ConvAttrs>(), fused.inputs[kBias].present(),
                                       chain.has_addend, chain.relu});
    const bool fixed_weight = invariant_[fused.inputs[kWeight].value];
    if ((chain.members.size() == 1 && !fixed_weight) || !BackendTakes(fused)) return;
    if (fixed_weight) packings_[chain.members.back()] = PackWeight(fused);
    Replace(std::move(chain));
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
    if (!BackendTakes(pack)) {
      // Padding may need more room. The operand then shows the start of it.
      TensorMeta roomy = meta;
      roomy.shape[0] *= 2;
      pack.outputs[0] = job_.AddResult(roomy);
      if (!BackendTakes(pack)) return std::nullopt;
    }
    fused.attrs = Attrs(attrs);
    fused.inputs[kWeight] = {pack.outputs[0].value, meta};
    return pack;
  }

  void FuseNorm(NodeId id) {
    // The statistics must still be there in time for their readers.
    auto limit = static_cast<NodeId>(job_.nodes.size());
    const Node& norm = job_.nodes[id];
    ForEachDefined(norm, [&](ValueId value) {
      if (value != norm.outputs[0].value && facts_[value].reads > 0)
        limit = std::min(limit, facts_[value].first_reader);
    });
    Chain chain = Absorb(id, kFusedNorm, limit);
    chain.fused.attrs = Attrs(FusedNormAttrs{norm.attrs.As<BatchNormAttrs>(), chain.relu});
    if (chain.members.size() > 1 && BackendTakes(chain.fused)) Replace(std::move(chain));
  }

  // Here the ReLU comes before.
  void FuseNormBackward(NodeId id) {
    Node fused = job_.nodes[id];
    const ValueFacts& grad = facts_[fused.inputs[0].value];
    if (grad.reads != 1 || grad.producer == kNoNode) return;
    const Node& relu = job_.nodes[grad.producer];
    if (!IsPlain(relu, "relu_grad_a", fused.outputs[0].meta, fused.origin.section) ||
        relu.outputs[0] != fused.inputs[0])
      return;
    fused.op = &kFusedNormBackward;
    fused.inputs[0] = relu.inputs[pointwise::kGradSlot];
    fused.inputs.push_back(relu.inputs[pointwise::kResultSlot]);
    if (BackendTakes(fused)) Replace({std::move(fused), {grad.producer, id}});
  }

  Job& job_;
  std::vector<ValueFacts> facts_;
  std::vector<bool> invariant_;
  std::vector<std::optional<Node>> packings_;  // What comes before each node.
};

}  // namespace

void FuseEpilogues(Job& job) {
  if (std::ranges::any_of(job.nodes, HasEpilogues)) EpilogueFusion(job).Run();
}

}  // namespace oneflow::graph
