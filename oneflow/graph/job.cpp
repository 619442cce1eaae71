#include "oneflow/graph/job.h"

#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::graph {
namespace {

// A large job does not fit in cache, and its operands lie scattered.
constexpr size_t kLookAhead = 8;

void Prefetch(const Node& node) {
  for (const Operand& input : node.inputs) __builtin_prefetch(&input);
  __builtin_prefetch(node.outputs.data());
}

}  // namespace

std::string_view NameOf(Section section) {
  static constexpr std::array<std::string_view, kNumSections> kNames = {"prologue", "begin", "step",
                                                                        "update", "apply"};
  return kNames[static_cast<int>(section)];
}

ValueId Job::AddValue(Source source, Device device, int64_t nbytes) {
  Require(values.size() < INT32_MAX, "the job has too many values");
  values.push_back({source, device, nbytes});
  return static_cast<ValueId>(values.size() - 1);
}

Operand Job::AddResult(const TensorMeta& meta) {
  const int64_t nbytes = CheckedExtent(meta.shape, meta.strides) * SizeOf(meta.dtype);
  return {AddValue(Source::kNode, meta.device, nbytes), meta};
}

bool Job::IsWhole(const Operand& operand) const {
  const TensorMeta& meta = operand.meta;
  return operand.offset == 0 && IsDense(meta.shape, meta.strides) &&
         Product(meta.shape) * SizeOf(meta.dtype) == values[operand.value].nbytes;
}

Operand Job::BytesOf(ValueId value) const {
  return {value, {{values[value].nbytes}, {1}, DType::kUInt8, values[value].device}};
}

std::vector<ValueFacts> Analyze(const Job& job) {
  std::vector<ValueFacts> facts(job.values.size());
  for (ValueId value = 0; ValueFacts & each : facts) each.root = value++;
  NodeId id = 0;
  const auto read = [&](ValueId value) {
    facts[value].last_reader = id;
    if (facts[value].reads++ == 0) facts[value].first_reader = id;
  };
  for (const Node& node : job.nodes) {
    Prefetch(job.nodes[std::min(id + kLookAhead, job.nodes.size() - 1)]);
    ForEachRead(node, read);
    ForEachDefined(node, [&](ValueId value) { facts[value].producer = id; });
    for (const Update& update : node.updates) {
      facts[update.before].is_updated = true;
      facts[update.after].root = facts[update.before].root;
    }
    ++id;
  }
  ForEachResult(job, [&](ValueId value) {
    read(value);
    facts[value].is_result = true;
  });
  return facts;
}

Node CopyNode(Job& job, const Operand& source, const TensorMeta& meta, const Origin& origin) {
  static const OpExpr* const copy = FindOp("copy");
  return {.op = copy,
          .attrs = Attrs(NewTensorAttrs{meta.dtype, meta.device}, meta.shape, meta.strides),
          .device = meta.device,
          .inputs = {source},
          .outputs = {job.AddResult(meta)},
          .origin = origin};
}

void AppendArgs(std::vector<TensorArg>& args, const Node& node) {
  for (const auto* operands : {&node.inputs, &node.outputs}) {
    for (const Operand& operand : *operands) {
      const TensorMeta& meta = operand.meta;
      args.push_back(
          {nullptr, meta.shape, meta.strides, meta.dtype, operand.present(), 0, meta.device});
    }
  }
}

std::pair<int64_t, int64_t> ByteRange(const Operand& operand) {
  const TensorMeta& meta = operand.meta;
  const int64_t size = SizeOf(meta.dtype);
  return {operand.offset * size, (operand.offset + CheckedExtent(meta.shape, meta.strides)) * size};
}

}  // namespace oneflow::graph
