#include "oneflow/graph/plan.h"

#include <algorithm>

#include "oneflow/graph/rank_agreement.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/view.h"

namespace oneflow::graph {
namespace {

// The layout of `count` tensors like `one`, one after another along a new first dimension.
TensorMeta Stacked(TensorMeta one, int64_t count) {
  one.strides.insert_at(0, Product(one.shape));
  one.shape.insert_at(0, count);
  return one;
}

Dims JoinedShape(Dims shape, int64_t count) {
  if (count == 1) return shape;
  if (shape.empty()) return {count};
  shape[0] = CheckedMul(shape[0], count);
  return shape;
}

struct Span {
  const std::byte* begin;
  const std::byte* end;

  bool Overlaps(const Span& other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }
};

Span SpanOf(const Tensor& tensor) {
  const std::byte* begin = tensor.data();
  return {begin, begin + CheckedExtent(tensor.shape(), tensor.strides()) * SizeOf(tensor.dtype())};
}

}  // namespace

// One run: the memory that it borrows, held so that other threads cannot free it.
class Plan::Call {
 public:
  explicit Call(Plan& plan) : plan_(plan), job_(plan.job_), count_(job_.micro_batches) {
    Require(!plan.running_, "this graph is running already");
    plan.running_ = true;
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() {
    plan_.running_ = false;
    // Another thread's call may have left one meanwhile.
    std::vector<Workspace::Arena>& kept = plan_.workspace_->arenas;
    for (Workspace::Arena& arena : arenas_) {
      if (!arena.buffer) continue;
      std::erase_if(kept, [&](const Workspace::Arena& other) {
        return other.stream->device() == arena.stream->device();
      });
      kept.push_back(std::move(arena));
    }
  }

  std::optional<Results> Run(TensorSpan inputs) {
    Require(inputs.size() == job_.inputs.size(), "expected ", job_.inputs.size(),
            " tensors, but got ", inputs.size());
    if (!plan_.executable_->IsCurrent()) plan_.Compile();
    const size_t num_regions = plan_.executable_->memory().first_input() + inputs.size() +
                               job_.outputs.size() + job_.states.size() + job_.constants.size();
    frame_.regions.reserve(num_regions);
    pinned_.reserve(num_regions);
    // Allocating and copying may let other threads in, so state is looked at after all of that.
    TakeArenas();
    TensorList staged;
    for (size_t i = 0; i < inputs.size(); ++i) staged.push_back(BindInput(i, inputs[i]));
    Results results{BindOutputs(), false};
    if (!plan_.FollowRebinds() || !BindStates()) return std::nullopt;
    RequireSeparateInputs(inputs);
    for (const Constant& constant : job_.constants)
      frame_.regions.push_back(constant.bytes->data());
    FindStaleDerivations();
    // Before and after: the run may raise half way, and another thread may look in the meantime.
    CountWrites(inputs);
    results.applied = plan_.executable_->Run(frame_, stale_);
    CountWrites(inputs);
    plan_.cache_is_whole_ = true;

    for (size_t i = 0; i < inputs.size(); ++i) {
      if (staged[i] && plan_.written_inputs_[i]) ops::CopyInPlace(Split(inputs[i], i), staged[i]);
    }
    for (size_t i = 0; count_ > 1 && i < job_.outputs.size(); ++i) {
      results.outputs[i] =
          ops::Reshape(results.outputs[i], JoinedShape(job_.outputs[i].meta.shape, count_))
              .Detached();
    }
    return results;
  }

 private:
  void TakeArenas() {
    std::vector<Workspace::Arena>& kept = plan_.workspace_->arenas;
    for (const DeviceBytes& needs : plan_.executable_->memory().devices) {
      Stream& stream = CurrentStream(needs.device);
      Workspace::Arena& arena = arenas_.emplace_back();
      const auto found = std::ranges::find(
          kept, needs.device, [](const Workspace::Arena& each) { return each.stream->device(); });
      if (found != kept.end()) {
        arena = std::move(*found);
        kept.erase(found);
        stream.WaitFor(*arena.stream);
      }
      arena.stream = &stream;
      if (const int64_t nbytes = needs.ScratchFor(job_); !arena.buffer || arena.nbytes < nbytes) {
        arena.buffer = {};
        arena.buffer = stream.allocator().Allocate(nbytes);
        arena.nbytes = nbytes;
      }
      if (plan_.caches_.size() < arenas_.size())
        plan_.caches_.push_back(stream.allocator().Allocate(needs.cache));
      for (const Ref<Buffer>& buffer : {arena.buffer, plan_.caches_[arenas_.size() - 1]}) {
        buffer->NoteUse(stream);
        frame_.regions.push_back(buffer->data());
      }
      frame_.regions.push_back(arena.buffer->data() + needs.arena);
    }
  }

  void Pin(Storage& storage) {
    pinned_.push_back(storage.buffer());
    if (!storage.device().is_cpu()) pinned_.back()->NoteUse(CurrentStream(storage.device()));
  }

  void Bind(const Tensor& tensor, int64_t advance) {
    frame_.regions.push_back(tensor.data());
    frame_.advances.push_back(advance * SizeOf(tensor.dtype()));
    Pin(tensor.storage());
  }

  // With a first dimension for the micro-batches.
  Tensor Split(const Tensor& input, size_t index) const {
    return ops::View(input, Stacked(job_.inputs[index].meta, count_).shape);
  }

  // Returns the copy that the job works on, if the input's strides are not those that were traced.
  Tensor BindInput(size_t index, const Tensor& input) {
    const TensorMeta& traced = job_.inputs[index].meta;
    const Dims shape = JoinedShape(traced.shape, count_);
    Require(
        input.shape() == shape && input.dtype() == traced.dtype && input.device() == traced.device,
        "expected tensor ", index, " to be ", traced.dtype, " of shape ", shape, " on ",
        traced.device, ", but got ", input.dtype(), " of shape ", input.shape(), " on ",
        input.device());
    Require(!plan_.written_inputs_[index] || !OverlapsItself(input.shape(), input.strides()),
            "the graph writes to tensor ", index,
            ", in which several elements share one memory location. Clone it first");
    if (SameLayout(traced.shape, input.strides(), traced.strides)) {
      Bind(input, count_ > 1 ? traced.shape[0] * input.strides()[0] : 0);
      return {};
    }
    const Tensor copy = ops::CopyWithStrides(Split(input, index), Stacked(traced, count_).strides);
    Bind(copy, Product(traced.shape));
    return copy;
  }

  std::vector<Tensor> BindOutputs() {
    std::vector<Tensor> outputs;
    outputs.reserve(job_.outputs.size());
    for (const Operand& output : job_.outputs) {
      outputs.push_back(Tensor::Allocate(count_ > 1 ? Stacked(output.meta, count_) : output.meta));
      Bind(outputs.back(), Product(output.meta.shape));
    }
    return outputs;
  }

  bool BindStates() {
    bool moved = false;
    for (BoundState& state : plan_.states_) {
      Storage& storage = state.holders[0].tensor.storage();
      std::byte* const address = storage.data();
      moved |= std::exchange(state.address, address) != address;
      frame_.regions.push_back(address);
      Pin(storage);
    }
    return !moved || plan_.RequireSeparateStates();
  }

  // The job takes its arguments to be apart, which matters only where it writes.
  void RequireSeparateInputs(TensorSpan inputs) const {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Span span = SpanOf(inputs[i]);
      const bool written = plan_.written_inputs_[i];
      for (size_t j = 0; written && j < inputs.size(); ++j) {
        Require(j == i || !span.Overlaps(SpanOf(inputs[j])), "the graph writes to tensor ", i,
                ", which shares memory with tensor ", j, ". Pass a clone");
      }
      for (size_t j = 0; j < plan_.states_.size(); ++j) {
        const BoundState& state = plan_.states_[j];
        if (!written && state.first_write.value_or(Section::kApply) > Section::kStep) continue;
        Require(!span.Overlaps({state.address,
                                state.address + job_.values[job_.states[j].tensor.value].nbytes}),
                "tensor ", i, " shares memory with the graph's state '", job_.states[j].name,
                "', and the graph writes to one of them. Pass a clone");
      }
    }
  }

  void FindStaleDerivations() {
    const auto changed = [&](size_t index) {
      const BoundState& state = plan_.states_[index];
      const Ref<Storage>& storage = state.holders[0].tensor.impl()->storage;
      return storage != state.derived_from || storage->writes() != state.derived_at ||
             storage->is_exported();
    };
    const auto& derivations = plan_.executable_->derivations();
    for (size_t i = 0; i < derivations.size(); ++i) {
      if (!plan_.cache_is_whole_ || std::ranges::any_of(derivations[i].states, changed))
        stale_.push_back(i);
    }
    for (const size_t stale : stale_) {
      plan_.cache_is_whole_ = false;
      for (const size_t index : derivations[stale].states) {
        BoundState& state = plan_.states_[index];
        state.derived_from = state.holders[0].tensor.impl()->storage;
        state.derived_at = state.derived_from->writes();
      }
    }
  }

  void CountWrites(TensorSpan inputs) const {
    const auto count = [](const Tensor& tensor) {
      tensor.impl()->version()->Bump("a graph");
      tensor.storage().CountWrite();
    };
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (plan_.written_inputs_[i]) count(inputs[i]);
    }
    for (const BoundState& state : plan_.states_) {
      // Aliases such as `.data` have version counters of their own.
      for (size_t i = 0; state.first_write && i < state.holders.size(); ++i)
        count(state.holders[i].tensor);
    }
  }

  Plan& plan_;
  const Job& job_;
  int64_t count_;
  Frame frame_;
  std::vector<size_t> stale_;  // The derivations that are out of date.
  SmallVector<Workspace::Arena, 2> arenas_;
  std::vector<Ref<Buffer>> pinned_;
};

Plan::Plan(TracedJob traced, Ref<Workspace> workspace)
    : job_(std::move(traced.job)),
      shared_generators_(std::move(traced.shared_generators)),
      workspace_(std::move(workspace)) {
  const std::vector<ValueFacts> facts = Analyze(job_);
  std::vector<std::optional<Section>> first_writes(job_.values.size());
  for (const Node& node : job_.nodes) {
    for (const Update& update : node.updates) first_writes[update.before] = node.origin.section;
  }
  for (const Operand& input : job_.inputs) written_inputs_.push_back(facts[input.value].is_updated);
  for (size_t i = 0; i < job_.states.size(); ++i) {
    BoundState& state = states_.emplace_back();
    state.first_write = first_writes[job_.states[i].tensor.value];
    for (const Tensor& tensor : traced.holders[i])
      state.holders.push_back({tensor, tensor.meta(), tensor.offset(), tensor.impl()->binding});
  }
  Compile();
  if (traced.is_pipeline && !HoldsOnAllRanks(executable_->KeepsOrderOfState()) && job_.lead > 0) {
    job_.lead = 0;
    Compile();
  }
}

void Plan::Compile() {
  executable_ = std::make_unique<Executable>(job_);
  caches_.clear();
  cache_is_whole_ = false;
}

// `parameter.data = other` needs no new trace as long as the layout and the aliases stay the same.
bool Plan::FollowRebinds() {
  for (size_t i = 0; i < states_.size(); ++i) {
    const Storage& storage = states_[i].holders[0].tensor.storage();
    if (storage.nbytes() < job_.values[job_.states[i].tensor.value].nbytes) return false;
    for (Holder& holder : states_[i].holders) {
      const TensorImpl& impl = *holder.tensor.impl();
      if (impl.storage.get() != &storage) return false;
      if (impl.binding == holder.binding) continue;
      if (impl.meta != holder.meta || impl.offset != holder.offset) return false;
      holder.binding = impl.binding;
    }
  }
  return true;
}

// False if two states have come to share a storage, which a new trace would see.
bool Plan::RequireSeparateStates() {
  std::vector<std::pair<Span, size_t>> spans;
  for (size_t i = 0; BoundState & state : states_) {
    const std::byte* begin = std::exchange(state.address, nullptr);
    const int64_t nbytes = job_.values[job_.states[i].tensor.value].nbytes;
    if (nbytes > 0) spans.push_back({{begin, begin + nbytes}, i});
    ++i;
  }
  std::ranges::sort(spans, {}, [](const auto& span) { return span.first.begin; });
  for (auto a = spans.begin(); a != spans.end(); ++a) {
    for (auto b = a + 1; b != spans.end() && b->first.Overlaps(a->first); ++b) {
      if (!states_[a->second].first_write && !states_[b->second].first_write) continue;
      if (&state(a->second).storage() == &state(b->second).storage()) return false;
      Fail(
          "two tensors that the graph uses were made from overlapping arrays, and it writes to one "
          "of them. Clone one");
    }
  }
  for (BoundState& state : states_) state.address = state.holders[0].tensor.storage().data();
  return true;
}

std::optional<Plan::Results> Plan::Run(TensorSpan inputs) {
  if (Tracing()) FailTracing("a graph cannot be called while another is traced");
  const GradModeScope no_grad(false);
  const SharedDraws draws(shared_generators_);
  return Call(*this).Run(inputs);
}

}  // namespace oneflow::graph
