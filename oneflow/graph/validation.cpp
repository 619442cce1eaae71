#include "oneflow/graph/validation.h"

#include <algorithm>

#include "oneflow/dispatch/inference.h"
#include "oneflow/graph/op_contracts.h"

namespace oneflow::graph {
namespace {

class StructureCheck {
 public:
  explicit StructureCheck(const Job& job)
      : job_(job), stages_(job.values.size(), Stage::kUndefined) {}

  void Run() {
    Require(job_.micro_batches >= 1, "the number of micro-batches must be positive, but is ",
            job_.micro_batches);
    for (const Value& value : job_.values)
      Require(value.nbytes >= 0, "a value has a negative size");
    for (const Operand& input : job_.inputs) {
      Define(input.value, Source::kInput);
      RequireWhole(input);
      Require(job_.micro_batches == 1 || !input.meta.shape.empty(),
              "a 0-dim input cannot be split into micro-batches");
    }
    for (const State& state : job_.states) {
      Define(state.tensor.value, Source::kState);
      RequireInside(state.tensor);
    }
    for (const Constant& constant : job_.constants) Define(constant.value, Source::kConstant);
    for (Section section = Section::kBegin; const Node& node : job_.nodes) {
      Require(std::exchange(section, node.origin.section) <= node.origin.section,
              "the sections are out of order");
      Check(node);
    }
    CheckResults();
  }

 private:
  enum class Stage : uint8_t { kUndefined, kCurrent, kOverwritten };

  Stage& StageOf(ValueId value) {
    Require(value >= 0 && value < std::ssize(stages_), "there is no value ", value);
    return stages_[value];
  }
  void Define(ValueId value, Source source) {
    Require(std::exchange(StageOf(value), Stage::kCurrent) == Stage::kUndefined &&
                job_.values[value].source == source,
            "value ", value, " is defined twice, or in the wrong way");
  }
  void RequireCurrent(ValueId value) {
    Require(StageOf(value) == Stage::kCurrent, "value ", value,
            " is read before it is made, or after it is overwritten");
  }
  void RequireInside(const Operand& operand) const {
    RequireWithinStorage(Storage({DeviceType::kMeta}, job_.values[operand.value].nbytes),
                         operand.meta, operand.offset);
  }
  void RequireWhole(const Operand& operand) const {
    RequireInside(operand);
    Require(job_.IsWhole(operand), "value ", operand.value, " is not dense");
  }

  void Check(const Node& node) {
    for (const int32_t label : {node.origin.scope, node.origin.line}) {
      Require(label >= 0 && label < std::ssize(job_.labels), "there is no label ", label);
    }
    ForEachRead(node, [&](ValueId value) { RequireCurrent(value); });
    for (const Operand& input : node.inputs) {
      if (input.present()) RequireInside(input);
    }
    ForEachDefined(node, [&](ValueId value) { Define(value, Source::kNode); });
    for (const Update& update : node.updates) {
      RequireCurrent(update.before);
      StageOf(update.before) = Stage::kOverwritten;
      Require(job_.values[update.before].nbytes == job_.values[update.after].nbytes,
              "a write changes the size of value ", update.before);
    }
    Require(!node.has_dest() || node.outputs.size() == 1, "a write in place has several outputs");
    for (const Operand& output : node.outputs) RequireInside(output);
  }

  void CheckResults() {
    ForEachResult(job_, [&](ValueId value) { RequireCurrent(value); });
    std::vector<ValueFacts> facts = Analyze(job_);
    const auto made_in = [&](ValueId value) {
      return facts[value].producer == kNoNode ? Section::kPrologue
                                              : job_.nodes[facts[value].producer].origin.section;
    };
    for (const Operand& output : job_.outputs) {
      RequireWhole(output);
      Require(made_in(output.value) == Section::kStep && facts[output.value].reads == 1 &&
                  job_.nodes[facts[output.value].producer].is("copy") &&
                  facts[output.value].root == output.value,
              "an output is not a copy of its own");
    }
    if (!job_.gate) return;
    RequireInside(*job_.gate);
    Require(job_.gate->meta.dtype == DType::kBool && job_.gate->meta.shape.empty() &&
                made_in(job_.gate->value) < Section::kApply,
            "the gate must be a 0-dim bool tensor from before the section 'apply'");
  }

  const Job& job_;
  std::vector<Stage> stages_;
};

Tensor StandIn(const Job& job, const Operand& operand) {
  if (!operand.present()) return {};
  const Value& value = job.values[operand.value];
  return Tensor::OnStorage(Storage::Lazy(value.device, value.nbytes), operand.meta, operand.offset);
}

void CheckOp(const Job& job, const Node& node) {
  Require(node.kernel().run != nullptr, "it has no kernel for ", node.device);
  RequireContract(node);
  TensorList inputs;
  for (const Operand& input : node.inputs) inputs.push_back(StandIn(job, input));
  const Tensor dest = node.has_dest() ? StandIn(job, node.outputs[0]) : Tensor();
  TensorList outputs;
  const InferredCall inferred =
      InferCall({*node.op, inputs, node.attrs, dest ? &dest : nullptr}, outputs, Tensor::Lazy);
  const auto same = [&](const Tensor& made, const Operand& saved) {
    return made.meta() == saved.meta && made.offset() == saved.offset &&
           made.storage().nbytes() == job.values[saved.value].nbytes;
  };
  Require(inferred.device == node.device && std::ranges::equal(outputs, node.outputs, same),
          "its outputs do not follow from its inputs");

  std::vector<ValueId> written;
  std::vector<ValueId> declared;
  for (const Tensor* tensor : inferred.written) {
    written.push_back(tensor == &dest ? node.updates[0].before
                                      : node.inputs[tensor - inputs.data()].value);
  }
  for (const Update& update : node.updates) declared.push_back(update.before);
  std::ranges::sort(written);
  std::ranges::sort(declared);
  written.erase(std::ranges::unique(written).begin(), written.end());
  Require(written == declared, "it does not write what it says");
}

}  // namespace

void ValidateStructure(const Job& job) { StructureCheck(job).Run(); }

void ValidateOps(const Job& job) {
  for (const Node& node : job.nodes) {
    try {
      CheckOp(job, node);
    } catch (Error& error) {
      error.SetOrigin(node.op->name);
      throw;
    }
  }
}

}  // namespace oneflow::graph
