#include "oneflow/graph/trace.h"

#include <algorithm>

#include "oneflow/autograd/engine.h"
#include "oneflow/distributed/collectives.h"
#include "oneflow/graph/validation.h"
#include "oneflow/ops/copy.h"
#include "oneflow/tensor/shard.h"

namespace oneflow::graph {
namespace {

void RequireData(const Tensor& tensor, const char* role) {
  Require(!tensor.device().is_global(), "a job's ", role, " is a piece, not a global tensor");
  if (!tensor.device().is_meta()) return;
  FailTracing(Join({"a graph's ", role, " cannot be on the meta device"}));
}

// Reads a storage that the trace has made from host data.
Ref<Buffer> CopyOfBytes(Storage& storage) {
  if (!storage.device().is_cpu())
    FailTracing("a bare storage on a GPU cannot be made while a graph is traced");
  Ref<Buffer> bytes = CurrentStream(storage.device()).allocator().Allocate(storage.nbytes());
  std::copy_n(storage.data(), storage.nbytes(), bytes->data());
  return bytes;
}

}  // namespace

Tensor Trace::AddInput(const Tensor& example) {
  RequireData(example, "input");
  TensorMeta meta = example.meta();
  meta.strides = ops::StridesLike(example);
  const Operand input = job.AddResult(meta);
  job.values[input.value].source = Source::kInput;
  job.inputs.push_back(input);
  Tensor tensor = TensorFor(input);
  input_storages_.push_back(tensor.impl()->storage);
  return tensor;
}

void Trace::Capture(const Tensor& tensor) {
  Storage& storage = tensor.storage();
  const auto [found, is_new] = captured_.try_emplace(&storage, Captured{tensor.impl()->storage});
  std::optional<size_t>& state = found->second.state;
  if (is_new) {
    const bool is_constant = storage.trace() == id();
    const ValueId value = job.AddValue(is_constant ? Source::kConstant : Source::kState,
                                       storage.device(), storage.nbytes());
    SetValue(storage, value);
    if (is_constant) {
      job.constants.push_back({value, CopyOfBytes(storage)});
    } else {
      state = job.states.size();
      job.states.push_back({"", {value, tensor.meta(), tensor.offset()}});
      holders.emplace_back();
      state_storages_.push_back(tensor.impl()->storage);
    }
  }
  // Only a tensor that the user holds can be rebound later.
  if (state && (is_new || tensor.impl()->host_object()) &&
      seen_.try_emplace(tensor.impl(), tensor).second) {
    holders[*state].push_back(tensor);
  }
}

void Trace::NoteViews(const Tensor& input, const TensorList& views) {
  if (input.storage().trace() == id() || input.storage().is_lazy() || input.device().is_meta())
    return;
  Capture(input);
  for (const Tensor& view : views) seen_.try_emplace(view.impl(), view);
}

void Trace::NameState(const Tensor& tensor, std::string_view name) {
  if (tensor.device().is_global()) {
    if (const Tensor& piece = ShardOf(tensor).piece) NameState(piece, name);
    return;
  }
  if (tensor.device().is_meta() || (name.empty() && !captured_.contains(&tensor.storage()))) return;
  OperandFor(tensor);
  const auto found = captured_.find(&tensor.storage());
  if (found == captured_.end()) return;
  const std::optional<size_t> state = found->second.state;
  if (!state) return;
  std::string& known = job.states[*state].name;
  if (known.empty() && !holders[*state].empty() && holders[*state][0].is(tensor)) known = name;
}

void Trace::AddOutput(const Tensor& tensor) {
  RequireData(tensor, "output");
  Require(origin.section == Section::kStep, "outputs belong to the section 'step'");
  const GradModeScope no_grad(false);
  const Operand output = OperandFor(ops::Clone(tensor));
  job.outputs.push_back(output);
}

void Trace::SetSection(Section section) {
  Require(section != Section::kPrologue, "only the compiler fills the prologue");
  TraceRebindsAsWrites();
  global_.Flush();
  origin.section = section;
}

bool Trace::SetRecompute(bool on) {
  const bool was_on = origin.segment != 0;
  if (on != was_on) origin.segment = on ? ++segments_ : 0;
  return was_on;
}

int32_t Trace::Label(std::string text) {
  std::vector<std::string>& labels = job.labels;
  const auto [found, is_new] =
      labels_.try_emplace(std::move(text), static_cast<int32_t>(labels.size()));
  if (is_new) labels.push_back(found->first);
  return found->second;
}

Origin Trace::OriginNow() {
  if (origin_is_fixed_) return origin;
  origin.backward = autograd::InBackwardPass();
  origin.after_forward |= origin.backward;
  origin.line = Label(Host().user_line());
  return origin;
}

void Trace::BeforeNode() { OriginNow(); }

Trace::OriginScope::OriginScope(Trace& trace, const Origin& origin)
    : trace_(trace), outer_(std::exchange(trace.origin, origin)) {
  trace.origin_is_fixed_ = true;
  trace.global_.line = trace.job.labels[origin.line];
}

Trace::OriginScope::~OriginScope() {
  trace_.origin = outer_;
  trace_.origin_is_fixed_ = false;
  trace_.global_.line.clear();
}

void Trace::DropUnusedStates() {
  const std::vector<ValueFacts> facts = Analyze(job);
  std::vector<State> states = std::exchange(job.states, {});
  std::vector<std::vector<Tensor>> all_holders = std::exchange(holders, {});
  for (size_t i = 0; i < states.size(); ++i) {
    const ValueId value = states[i].tensor.value;
    if (facts[value].reads == 0) {
      job.values[value].source = Source::kNode;
      continue;
    }
    // A holder may have been rebound for a while when it was first seen, and is itself again now.
    std::vector<Tensor>& tensors = all_holders[i];
    const Ref<Storage> storage = state_storages_[i];
    std::erase_if(tensors, [&](const Tensor& tensor) { return tensor.impl()->storage != storage; });
    if (tensors.empty())
      tensors.push_back(Tensor::OnStorage(storage, states[i].tensor.meta, states[i].tensor.offset));
    states[i].tensor = {value, tensors[0].meta(), tensors[0].offset()};
    job.states.push_back(std::move(states[i]));
    holders.push_back(std::move(tensors));
  }
}

TracedJob Trace::Finish(int64_t micro_batches, const Tensor& gate) {
  positions_.RequireNoLostWrites();
  TraceRebindsAsWrites();
  global_.Flush();
  for (size_t i = 0; i < input_storages_.size(); ++i) {
    if (input_storages_[i]->nbytes() > job.values[job.inputs[i].value].nbytes) {
      FailTracing("a graph cannot resize its arguments");
    }
  }
  job.micro_batches = micro_batches;
  if (micro_batches > 1 && !global_.stages().empty()) {
    const std::vector<int64_t> leads = global_.stages().Leads(distributed::WorldSize());
    is_pipeline = std::ranges::max(leads) > 0;
    job.lead = std::min(leads[distributed::Rank()], micro_batches - 1);
  }
  shared_generators = global_.generators();
  if (gate) job.gate = OperandFor(gate);
  const auto section = [](const Node& node) { return node.origin.section; };
  if (!std::ranges::is_sorted(job.nodes, {}, section))
    std::ranges::stable_sort(job.nodes, {}, section);
  DropUnusedStates();
  ValidateStructure(job);
  return std::move(static_cast<TracedJob&>(*this));
}

}  // namespace oneflow::graph
