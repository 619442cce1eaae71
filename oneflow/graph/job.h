#pragma once

#include <optional>
#include <string>
#include <vector>

#include "oneflow/dispatch/op_expr.h"

// Note [Values and versions]: a job is a list of the calls that eager mode would hand to kernels,
// in static single assignment. A value is the contents of one whole storage at one time, and an
// operand is a layout over a value, so views leave no nodes. A call that writes in place consumes
// one value and defines the next version of it; the first of such a chain is its root. Passes can
// so treat every node as a pure function, and the last of them makes sure that no version is read
// after the next has taken its memory.
namespace oneflow::graph {

using ValueId = int32_t;
inline constexpr ValueId kNoValue = -1;
using NodeId = int32_t;
inline constexpr NodeId kNoNode = -1;

enum class Source : uint8_t {
  kNode,
  kInput,     // An argument of the call.
  kState,     // A tensor from outside, read and written where it lies.
  kConstant,  // Bytes that belong to the job.
};

struct Value {
  Source source = Source::kNode;
  Device device;
  int64_t nbytes = 0;
  int block = 0;  // For a root. See Note [Packed storage].
};

struct Operand {
  ValueId value = kNoValue;  // None for an optional input that was not given.
  TensorMeta meta;
  int64_t offset = 0;  // In elements.

  bool present() const { return value != kNoValue; }
  bool operator==(const Operand&) const = default;
};

struct Update {
  ValueId before;
  ValueId after;
};

// The parts of a job, in the order in which they run.
enum class Section : uint8_t {
  kPrologue,  // When state that it reads has changed. Its results are kept.
  kBegin,     // Once a call.
  kStep,      // Once a micro-batch. What it writes in place carries over to the next.
  kUpdate,    // Once a call.
  kApply,     // Once a call, if the gate is true.
};
inline constexpr int kNumSections = 5;
std::string_view NameOf(Section section);

// Where a node comes from.
struct Origin {
  Section section = Section::kStep;
  bool backward = false;
  // In the prologue, the nodes that run together. Elsewhere, if not 0, a checkpointed stretch.
  int32_t segment = 0;
  int32_t scope = 0;  // These two index Job::labels.
  int32_t line = 0;
  bool after_forward = false;  // A backward pass had begun. See Note [Pipelines].
};

struct Node {
  // Whether the only output lies in memory that was there before.
  bool has_dest() const {
    return !updates.empty() && !outputs.empty() && outputs[0].value == updates[0].after;
  }
  // Whether the op was called for more than its results.
  bool is_effect() const {
    return op->is_random || op->communicates || (outputs.empty() && updates.empty());
  }
  bool is(std::string_view name) const { return op->name == name; }
  const Kernel& kernel() const { return (*op->kernels)[static_cast<int>(device.type)]; }

  const OpExpr* op = nullptr;
  Attrs attrs;
  Device device;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  SmallVector<Update, 1> updates;
  Ref<Generator> generator;  // Null: the device's default one.
  Origin origin;
};

struct State {
  std::string name;
  Operand tensor;  // The layout of the tensor that stands for the storage.
};

struct Constant {
  ValueId value;
  Ref<Buffer> bytes;
};

struct Job {
  ValueId AddValue(Source source, Device device, int64_t nbytes);
  // A new value that a node will fill.
  Operand AddResult(const TensorMeta& meta);
  // Whether the operand shows each byte of its value once.
  bool IsWhole(const Operand& operand) const;
  Operand BytesOf(ValueId value) const;

  std::vector<Value> values;
  std::vector<Node> nodes;  // Sorted by section.
  // With several micro-batches, these describe one.
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::vector<State> states;
  std::vector<Constant> constants;
  std::optional<Operand> gate;
  int64_t micro_batches = 1;
  int64_t lead = 0;  // See Note [Pipelines].
  std::vector<std::string> labels{""};
};

// Calls `visit` on each value id that a node consumes, which it may change unless `node` is const.
void ForEachRead(auto& node, const auto& visit) {
  for (auto& input : node.inputs) {
    if (input.present()) visit(input.value);
  }
  for (auto& update : node.updates) visit(update.before);
}

// Likewise for each value that it defines.
void ForEachDefined(const Node& node, const auto& visit) {
  if (!node.has_dest()) {
    for (const Operand& output : node.outputs) visit(output.value);
  }
  for (const Update& update : node.updates) visit(update.after);
}

// Likewise for each value that is read when the nodes are done.
void ForEachResult(auto& job, const auto& visit) {
  for (auto& output : job.outputs) visit(output.value);
  if (job.gate) visit(job.gate->value);
}

// What passes want to know of a value.
struct ValueFacts {
  ValueId root = kNoValue;
  NodeId producer = kNoNode;
  // The job's results count as read by one more node, at the end.
  NodeId first_reader = kNoNode;
  NodeId last_reader = kNoNode;
  int32_t reads = 0;
  bool is_updated = false;
  bool is_result = false;
};
std::vector<ValueFacts> Analyze(const Job& job);

// A node that copies `source` to a new value with the layout `meta`.
Node CopyNode(Job& job, const Operand& source, const TensorMeta& meta, const Origin& origin);

// The node's arguments as its kernel sees them, without addresses: inputs, then outputs.
void AppendArgs(std::vector<TensorArg>& args, const Node& node);

// The bytes of its value that an operand spans, as [first, second).
std::pair<int64_t, int64_t> ByteRange(const Operand& operand);

}  // namespace oneflow::graph
