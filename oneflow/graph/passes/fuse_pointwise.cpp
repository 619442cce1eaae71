#include <algorithm>

#include "oneflow/dispatch/pointwise_functors.h"
#include "oneflow/dispatch/pointwise_program.h"
#include "oneflow/graph/node_ops.h"
#include "oneflow/graph/passes/passes.h"

namespace oneflow::graph {
namespace {

using pointwise::Instruction;
using pointwise::PointwiseAttrs;

const OpExpr kFusedPointwise{.name = "fused_pointwise"};

// A group runs where its last member stood, which keeps the inputs of the others alive until then.
// So a group takes no member that is more than this many nodes after its first.
constexpr NodeId kLongestReach = 48;

DType ComputeOf(const Node& node) {
  return static_cast<DType>(node.attrs.As<PointwiseAttrs>().compute_dtype);
}

bool IsFusible(const Node& node) {
  return FindFunctor(node) && node.updates.empty() && IsFloating(ComputeOf(node)) &&
         static_cast<int64_t>(node.outputs[0].meta.dtype) ==
             node.attrs.As<PointwiseAttrs>().result_dtype &&
         (*kFusedPointwise.kernels)[static_cast<int>(node.device.type)].run;
}

// A group is open, and can take members, until something outside it reads one of its results.
class Fusion {
 public:
  explicit Fusion(Job& job)
      : job_(job),
        facts_(Analyze(job)),
        group_of_(job.nodes.size(), kNoNode),
        groups_(job.nodes.size()) {}

  void Run() {
    for (NodeId id = 0; id < std::ssize(job_.nodes); ++id) Place(id);
    std::vector<Node> nodes;
    for (NodeId id = 0; id < std::ssize(job_.nodes); ++id) {
      if (group_of_[id] == kNoNode) nodes.push_back(std::move(job_.nodes[id]));
      if (group_of_[id] == id) nodes.push_back(Program(groups_[id].members));
    }
    job_.nodes = std::move(nodes);
  }

 private:
  // Is known by its last member.
  struct Group {
    std::vector<NodeId> members;
    int64_t inputs = 0;  // At most.
    bool open = false;
  };

  Group* GroupThatMade(ValueId value) {
    const NodeId maker = facts_[value].producer;
    return maker == kNoNode || group_of_[maker] == kNoNode ? nullptr : &groups_[group_of_[maker]];
  }

  // Whether `node` reads the operand element for element as it was made.
  bool Continues(const Node& node, const Operand& input) const {
    const Node& maker = job_.nodes[facts_[input.value].producer];
    return maker.outputs[0] == input && input.meta.shape == node.outputs[0].meta.shape &&
           ComputeOf(maker) == ComputeOf(node) && maker.origin.section == node.origin.section;
  }

  void Place(NodeId id) {
    const Node& node = job_.nodes[id];
    const auto close = [&](ValueId value) {
      if (Group* group = GroupThatMade(value)) group->open = false;
    };
    // Moving a read past a write would cost a copy.
    if (!node.updates.empty()) last_write_ = id;
    if (!IsFusible(node)) {
      ForEachRead(node, close);
      return;
    }
    Group joined{.open = true};
    for (const Operand& input : node.inputs) {
      joined.inputs += static_cast<int64_t>(input.present());
      if (input.present() && GroupThatMade(input.value) && !Continues(node, input))
        close(input.value);
    }
    ForEachRead(node, [&](ValueId value) {
      Group* group = GroupThatMade(value);
      if (!group || !group->open) return;
      group->open = false;
      if (group->members[0] < std::max(last_write_, id - kLongestReach) ||
          std::ssize(joined.members) + std::ssize(group->members) >= pointwise::kMaxInstructions ||
          joined.inputs + group->inputs > pointwise::kMaxProgramInputs) {
        return;
      }
      joined.members.insert(joined.members.end(), group->members.begin(), group->members.end());
      joined.inputs += group->inputs - 1;
      group->members = {};
    });
    joined.members.push_back(id);
    std::ranges::sort(joined.members);
    for (const NodeId member : joined.members) group_of_[member] = id;
    groups_[id] = std::move(joined);
  }

  Node Program(const std::vector<NodeId>& members) const {
    const Node& last = job_.nodes[members.back()];
    Node fused{.op = &kFusedPointwise,
               .device = last.device,
               .outputs = last.outputs,
               .origin = last.origin};
    const auto position = [](const auto& list, const auto& item) {
      return std::ranges::find(list, item) - list.begin();
    };
    for (const NodeId member : members) {
      for (const Operand& input : job_.nodes[member].inputs) {
        if (input.present() &&
            position(members, facts_[input.value].producer) == std::ssize(members) &&
            position(fused.inputs, input) == std::ssize(fused.inputs)) {
          fused.inputs.push_back(input);
        }
      }
    }
    std::vector<Instruction> program;
    for (const NodeId member : members) {
      const Node& node = job_.nodes[member];
      const auto [functor, variant] = *FindFunctor(node);
      Instruction& instruction =
          program.emplace_back(functor, variant, node.attrs.As<PointwiseAttrs>());
      instruction.sources.fill(Instruction::kNone);
      for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
        const Operand& input = node.inputs[slot];
        if (!input.present()) continue;
        const int64_t maker = position(members, facts_[input.value].producer);
        instruction.sources[slot] = maker < std::ssize(members) ? std::ssize(fused.inputs) + maker
                                                                : position(fused.inputs, input);
      }
      // Nothing outside reads a result before the group's end.
      const bool is_last = member == members.back();
      const bool leaves = !is_last && facts_[node.outputs[0].value].last_reader > members.back();
      instruction.output = is_last ? 0 : leaves ? std::ssize(fused.outputs) : Instruction::kNone;
      if (leaves) fused.outputs.push_back(node.outputs[0]);
    }
    fused.attrs = pointwise::EncodeProgram(program);
    return fused;
  }

  Job& job_;
  std::vector<ValueFacts> facts_;
  std::vector<NodeId> group_of_;
  std::vector<Group> groups_;
  NodeId last_write_ = kNoNode;
};

}  // namespace

void FusePointwise(Job& job) { Fusion(job).Run(); }

}  // namespace oneflow::graph
