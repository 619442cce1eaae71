#include <algorithm>

#include "oneflow/base/settings.h"
#include "oneflow/graph/passes/passes.h"

// Makes once the choices that eager mode makes on each call, and knows each value's readers too.
// See Note [Packed storage].
namespace oneflow::graph {
namespace {

class LayoutAssignment {
 public:
  explicit LayoutAssignment(Job& job)
      : job_(job), facts_(Analyze(job)), roots_(job.values.size()) {}

  void Run() {
    for (const Node& node : job_.nodes) Survey(node);
    ForEachResult(job_, [&](ValueId value) { RootOf(value).must_be_plain = true; });
    std::vector<Node> nodes = std::exchange(job_.nodes, {});
    job_.nodes.reserve(nodes.size());
    for (Node& node : nodes) {
      Assign(node);
      job_.nodes.push_back(std::move(node));
    }
  }

 private:
  struct Root {
    std::optional<TensorMeta> images;  // How it was made, if that can be packed.
    bool has_packed_reader = false;
    bool must_be_plain = false;
    ValueId unpacked = kNoValue;
  };

  Root& RootOf(ValueId value) { return roots_[facts_[value].root]; }

  bool TakesPacked(const Node& node, const Operand& operand) {
    const std::optional<TensorMeta>& made = RootOf(operand.value).images;
    const TensorMeta& meta = operand.meta;
    return made && node.kernel().packed != PackedUse::kNone && meta.shape.size() == 4 &&
           job_.IsWhole(operand) && meta.shape[0] == made->shape[0] &&
           meta.shape[1] == made->shape[1] && meta.dtype == made->dtype &&
           IsContiguous(meta.shape, meta.strides);
  }

  void Survey(const Node& node) {
    const auto note_use = [&](const Operand& operand) {
      Root& root = RootOf(operand.value);
      const bool packed = TakesPacked(node, operand);
      root.has_packed_reader |= packed;
      // An unpacked copy would miss the writes.
      root.must_be_plain |= !packed && facts_[facts_[operand.value].root].is_updated;
    };
    for (const Operand& input : node.inputs) {
      if (input.present()) note_use(input);
    }
    if (node.has_dest()) return note_use(node.outputs[0]);
    for (const Operand& output : node.outputs) {
      const TensorMeta& meta = output.meta;
      if (meta.shape.size() == 4 && IsContiguous(meta.shape, meta.strides))
        RootOf(output.value).images = meta;
    }
  }

  void Assign(Node& node) {
    bool reads_packed = false;
    for (Operand& input : node.inputs) {
      if (!input.present() || job_.values[facts_[input.value].root].block == 0) continue;
      if (TakesPacked(node, input)) {
        reads_packed |= input.meta.device == node.device;
      } else {
        input.value = Unpacked(input.value, node.origin);
      }
    }
    const PackedUse use = node.kernel().packed;
    if (node.has_dest() || use < PackedUse::kPropagates) return;
    for (const Operand& output : node.outputs) {
      const Root& root = RootOf(output.value);
      const bool useful = use == PackedUse::kProduces
                              ? ComputeType(output.meta.dtype) == DType::kFloat32
                              : reads_packed;
      if (root.images && !root.must_be_plain && output.meta.device == node.device &&
          (GetPackingMode() == PackingMode::kAlways ||
           (useful && (root.has_packed_reader || facts_[output.value].reads == 0)))) {
        job_.values[output.value].block =
            BackendFor(node.device.type).PackingBlock(output.meta.shape);
      }
    }
  }

  ValueId Unpacked(ValueId value, const Origin& origin) {
    Root& root = RootOf(value);
    if (root.unpacked == kNoValue && root.images) {
      job_.nodes.push_back(CopyNode(job_, {value, *root.images}, *root.images, origin));
      root.unpacked = job_.nodes.back().outputs[0].value;
    }
    return root.unpacked;
  }

  Job& job_;
  std::vector<ValueFacts> facts_;
  std::vector<Root> roots_;
};

}  // namespace

void AssignLayouts(Job& job) {
  const PackingMode mode = GetPackingMode();
  const auto starts = [](const Node& node) { return node.kernel().packed == PackedUse::kProduces; };
  if (mode == PackingMode::kAlways ||
      (mode == PackingMode::kAuto && std::ranges::any_of(job.nodes, starts)))
    LayoutAssignment(job).Run();
}

}  // namespace oneflow::graph
