#include "oneflow/graph/executable.h"

#include <algorithm>
#include <chrono>

#include "oneflow/base/logging.h"
#include "oneflow/dispatch/kernel_profile.h"
#include "oneflow/graph/node_ops.h"
#include "oneflow/graph/passes/passes.h"

namespace oneflow::graph {
namespace {

using Clock = std::chrono::steady_clock;

// The clock is read once for this many elements, each step counting for at least kStepElements.
constexpr int64_t kElementsPerLook = 1 << 20;
constexpr int64_t kStepElements = 256;
constexpr auto kSignalInterval = std::chrono::milliseconds(100);
// With fewer kernels, the copies around a replay cost more than it saves.
constexpr size_t kLeastReplayedSteps = 8;

}  // namespace

// The time in which this thread runs kernels, or captures them.
class Executable::Runner {
 public:
  Runner(Executable& executable, bool unlock) : self_(executable), unlock_(unlock) {
    for (const DeviceBytes& each : self_.memory_.devices)
      streams_.push_back(&CurrentStream(each.device));
    if (unlock) host_.emplace();
  }
  Runner(Executable& executable, Stream& capturing, const Replayer::KeySource& keys)
      : self_(executable), streams_(executable.memory_.devices.size(), &capturing), keys_(&keys) {}

  void Run(Range range, const Frame& frame, bool interruptible) {
    for (size_t i = range.begin; i < range.end; ++i) {
      const Step& step = self_.steps_[i];
      try {
        Launch(step, frame);
      } catch (Error& error) {
        const std::vector<std::string>& labels = self_.job_.labels;
        const std::string& scope = labels[step.node->origin.scope];
        error.SetOrigin(DescribeOp(*step.node));
        error.AddNote(Join({"  in a graph, traced at ", labels[step.node->origin.line],
                            scope.empty() ? "" : " in the module ", scope}));
        throw;
      }
      if (interruptible && !keys_) Pass(step.elements);
    }
  }

  // Once the update has begun it must end, or some weights would be a step ahead of the others.
  void Run(Section section, const Frame& frame) {
    Run(self_.sections_[static_cast<int>(section)], frame, section < Section::kUpdate);
  }

  // All but the prologue and what the gate guards.
  void RunMain(Frame& frame) {
    Run(Section::kBegin, frame);
    const Range step = self_.sections_[static_cast<int>(Section::kStep)];
    const int64_t count = self_.job_.micro_batches;
    const int64_t lead = self_.job_.lead;
    int64_t current = 0;
    for (int64_t batch = 0; batch < count + lead; ++batch) {
      if (batch < count) {
        Turn(frame, std::exchange(current, batch), batch);
        Run({step.begin, self_.backward_begin_}, frame, true);
      }
      if (batch >= lead) {
        Turn(frame, std::exchange(current, batch - lead), batch - lead);
        Run({self_.backward_begin_, step.end}, frame, true);
      }
    }
    Run(Section::kUpdate, frame);
  }

  bool GateIsOpen(const Frame& frame) const {
    const std::optional<Operand>& gate = self_.job_.gate;
    if (!gate) return true;
    const Address place = self_.PlaceOf(*gate);
    Stream& stream = CurrentStream(gate->meta.device);
    uint8_t open = 0;
    stream.CopyBytes(&open, frame.regions[place.region] + place.offset, 1);
    stream.Sync();
    return open != 0;
  }

 private:
  // Moves the frame from one micro-batch to another.
  void Turn(Frame& frame, int64_t from, int64_t to) const {
    if (from == to) return;
    const MemoryPlan& memory = self_.memory_;
    for (size_t i = 0; i < frame.advances.size(); ++i)
      frame.regions[memory.first_input() + i] += (to - from) * frame.advances[i];
    const int64_t slots = self_.job_.lead + 1;
    for (size_t i = 0; i < memory.devices.size(); ++i) {
      frame.regions[MemoryPlan::RegionOf(i, MemoryPlan::kStep)] +=
          (to % slots - from % slots) * memory.devices[i].step;
    }
  }

  void Launch(const Step& step, const Frame& frame) {
    const Node& node = *step.node;
    Stream& stream = *streams_[step.device];
    if (entered_ != &stream) {
      Leave();
      thread_.emplace(stream);
      entered_ = &stream;
    }
    const std::span<TensorArg> args(self_.args_.data() + step.first_arg,
                                    node.inputs.size() + node.outputs.size());
    for (const Address* place = &self_.places_[step.first_arg]; TensorArg & arg : args) {
      if (arg.present) arg.data = frame.regions[place->region] + place->offset;
      ++place;
    }
    KernelCall call{stream,
                    args.first(node.inputs.size()),
                    args.subspan(node.inputs.size()),
                    node.attrs,
                    step.kernel->data,
                    {},
                    step.plan.get()};
    if (node.op->is_random) {
      Generator& generator = node.generator ? *node.generator : DefaultGenerator(node.device);
      if (keys_) {
        call.random_on_device = (*keys_)(generator);
      } else {
        call.random = generator.Draw();
      }
    }
    if (profiler::IsOn() && !keys_) [[unlikely]] {
      return RunProfiled(step, call, args);
    }
    step.kernel->run(call);
  }

  [[gnu::cold]] void RunProfiled(const Step& step, const KernelCall& call,
                                 std::span<const TensorArg> args) const {
    const Node& node = *step.node;
    profiler::Span span(profiler::Kind::kKernel, DescribeOp(node));
    span.Follow(call.stream);
    step.kernel->run(call);
    span.End();
    const profiler::Options options = profiler::CurrentOptions();
    span.details = DescribeKernel(options, node.op->name, node.attrs, args, node.inputs.size());
    if (options.lines) span.details.line = self_.job_.labels[node.origin.line];
    if (options.modules) span.details.module = self_.job_.labels[node.origin.scope];
  }

  void Leave() {
    thread_.reset();
    entered_ = nullptr;
  }

  // Now and then, lets the host handle Ctrl-C.
  void Pass(int64_t elements) {
    elements_ += elements;
    if (elements_ < kElementsPerLook) return;
    elements_ = 0;
    const Clock::time_point now = Clock::now();
    if (!last_check_) last_check_ = now;
    if (now - *last_check_ < kSignalInterval) return;
    Leave();
    host_.reset();
    Host().check_signals();
    if (unlock_) host_.emplace();
    last_check_ = Clock::now();
  }

  Executable& self_;
  SmallVector<Stream*, 2> streams_;
  const Replayer::KeySource* keys_ = nullptr;  // Null unless capturing.
  bool unlock_ = false;
  std::optional<HostUnlock> host_;
  std::optional<StreamThreadScope> thread_;
  Stream* entered_ = nullptr;
  int64_t elements_ = 0;
  std::optional<Clock::time_point> last_check_;
};

Executable::Executable(Job job) : job_(std::move(job)) {
  Optimize(job_);
  memory_ = PlanMemory(job_);
  const std::vector<ValueFacts> facts = Analyze(job_);
  size_t num_args = 0;
  for (const Node& node : job_.nodes) num_args += node.inputs.size() + node.outputs.size();
  args_.reserve(num_args);
  places_.reserve(num_args);
  steps_.reserve(job_.nodes.size());
  auto node = job_.nodes.begin();
  for (int section = 0; section < kNumSections; ++section) {
    sections_[section].begin = steps_.size();
    for (; node != job_.nodes.end() && static_cast<int>(node->origin.section) == section; ++node)
      AddStep(*node, facts);
    sections_[section].end = steps_.size();
  }
  FindDerivations();
  FindBackwardBegin();
  if (Settings().replay_graphs && job_.lead == 0) OfferReplay(facts);
}

Address Executable::PlaceOf(const Operand& operand) const {
  if (!operand.present()) return {-1};
  Address place = memory_.places[operand.value];
  // An empty view may lie anywhere.
  if (Product(operand.meta.shape) > 0) place.offset += operand.offset * SizeOf(operand.meta.dtype);
  return place;
}

void Executable::AddStep(const Node& node, const std::vector<ValueFacts>& facts) {
  const auto is_empty = [](const Operand& output) { return Product(output.meta.shape) == 0; };
  const bool writes_inputs = !node.updates.empty() && !node.has_dest();
  const bool idle =
      !node.outputs.empty() && !writes_inputs && std::ranges::all_of(node.outputs, is_empty);
  if (node.is("empty") || (idle && !node.op->communicates)) return;
  Step& step = steps_.emplace_back(
      Step{&node.kernel(), &node, args_.size(), memory_.IndexOf(node.device), kStepElements});
  AppendArgs(args_, node);
  for (const auto* operands : {&node.inputs, &node.outputs}) {
    for (const Operand& operand : *operands) {
      TensorArg& arg = args_[places_.size()];
      if (operand.present()) arg.block = job_.values[facts[operand.value].root].block;
      step.elements = std::max(step.elements, arg.numel());
      places_.push_back(PlaceOf(operand));
    }
  }
  // Work for an accelerator may have to wait for it, as may work with other ranks.
  elements_ += node.device.is_cpu() && !node.op->communicates
                   ? std::min(step.elements, kUnlockElements)
                   : kUnlockElements;
  if (!step.kernel->prepare) return;
  const std::span<const TensorArg> args = std::span(args_).subspan(step.first_arg);
  Stream& stream = CurrentStream(node.device);
  const StreamThreadScope scope(stream);
  step.plan = step.kernel->prepare(
      {stream, args.first(node.inputs.size()), args.subspan(node.inputs.size()), node.attrs});
}

void Executable::FindDerivations() {
  const size_t first_state = memory_.first_input() + job_.inputs.size() + job_.outputs.size();
  for (size_t i = 0; i < sections_[static_cast<int>(Section::kPrologue)].end; ++i) {
    const Node& node = *steps_[i].node;
    if (i == 0 || steps_[i - 1].node->origin.segment != node.origin.segment)
      derivations_.push_back({{i, i}});
    Derivation& derivation = derivations_.back();
    ++derivation.steps.end;
    ForEachRead(node, [&](ValueId value) {
      if (job_.values[value].source == Source::kState)
        derivation.states.push_back(memory_.places[value].region - first_state);
    });
  }
}

// Whatever passes have moved, each collective must stay in the part that other ranks expect.
void Executable::FindBackwardBegin() {
  const Range step = sections_[static_cast<int>(Section::kStep)];
  backward_begin_ = step.end;
  for (size_t i = step.end; i-- > step.begin;) {
    const Node& node = *steps_[i].node;
    if (node.origin.after_forward) {
      backward_begin_ = i;
    } else if (node.op->communicates) {
      break;
    }
  }
}

bool Executable::KeepsOrderOfState() const {
  enum : uint8_t { kReads = 1, kWrites = 2 };
  const std::vector<ValueFacts> facts = Analyze(job_);
  std::vector<std::array<uint8_t, 2>> uses(job_.values.size());
  const Range step = sections_[static_cast<int>(Section::kStep)];
  for (size_t i = step.begin; job_.lead > 0 && i < step.end; ++i) {
    const auto note = [&](ValueId value, uint8_t use) {
      const ValueId root = facts[value].root;
      const NodeId maker = facts[root].producer;
      const bool lasts = job_.values[root].source == Source::kState ||
                         (maker != kNoNode && job_.nodes[maker].origin.section < Section::kStep);
      if (lasts) uses[root][static_cast<size_t>(i >= backward_begin_)] |= use;
    };
    ForEachRead(*steps_[i].node, [&](ValueId value) { note(value, kReads); });
    for (const Update& update : steps_[i].node->updates) note(update.before, kWrites);
  }
  return std::ranges::none_of(uses, [](const std::array<uint8_t, 2>& parts) {
    return parts[0] != 0 && parts[1] != 0 && ((parts[0] | parts[1]) & kWrites) != 0;
  });
}

// Only work that stays on one accelerator can be replayed.
void Executable::OfferReplay(const std::vector<ValueFacts>& facts) {
  const auto steps = std::span(steps_).subspan(sections_[static_cast<int>(Section::kBegin)].begin);
  if (steps.size() < kLeastReplayedSteps || steps[0].node->device.is_cpu()) return;
  const Device device = steps[0].node->device;
  const auto is_elsewhere = [&](const TensorArg& arg) {
    return arg.present && arg.device != device;
  };
  if (std::ranges::any_of(std::span(args_).subspan(steps[0].first_arg), is_elsewhere)) return;
  int64_t draws = 0;
  for (const Step& step : steps) {
    const Section section = step.node->origin.section;
    if (step.node->op->communicates) return;
    if (step.node->op->is_random && section == Section::kApply) return;
    if (step.node->op->is_random) draws += section == Section::kStep ? job_.micro_batches : 1;
  }
  std::vector<Replayer::Port> ports;
  for (const auto* operands : {&job_.inputs, &job_.outputs}) {
    for (const Operand& operand : *operands) {
      const bool is_input = operands == &job_.inputs;
      const bool used = operand.meta.device == device && facts[operand.value].reads > 0;
      ports.push_back({used ? job_.values[operand.value].nbytes : 0, is_input,
                       !is_input || facts[operand.value].is_updated});
    }
  }
  replayer_.emplace(device, memory_.first_input(), std::move(ports), job_.micro_batches, draws);
}

bool Executable::Run(Frame& frame, std::span<const size_t> stale) {
  std::optional<profiler::Span> span;
  if (profiler::IsOn()) span.emplace(profiler::Kind::kGraph, "nn.Graph");
  const NonBlockingScope blocking(false);
  Runner runner(*this, elements_ >= CeilDiv(kUnlockElements, job_.micro_batches));
  for (const size_t derivation : stale) runner.Run(derivations_[derivation].steps, frame, true);
  const auto main = [&](Stream& stream, Frame& fixed, Replayer::KeySource keys) {
    Runner(*this, stream, keys).RunMain(fixed);
  };
  const auto apply = [&](Stream& stream, Frame& fixed, Replayer::KeySource keys) {
    Runner(*this, stream, keys).Run(Section::kApply, fixed);
  };
  bool replays = false;
  try {
    // A replay would hide its kernels from the profiler.
    replays = replayer_ && !span && replayer_->Prepare(frame, main, apply);
  } catch (const Error& error) {
    // Nothing has run, and a fault of the job itself will come up again.
    LogVerbose(1, {"a graph is not replayed: ", std::string_view(error.what())});
    replayer_.reset();
  }
  if (replays) {
    replayer_->QueueMain(frame);
    const bool applies = runner.GateIsOpen(replayer_->frame());
    const Range& guarded = sections_[static_cast<int>(Section::kApply)];
    if (applies && guarded.end > guarded.begin) replayer_->QueueApply();
    replayer_->CopyOut(frame);
    return applies;
  }
  runner.RunMain(frame);
  const bool applies = runner.GateIsOpen(frame);
  if (applies) runner.Run(Section::kApply, frame);
  return applies;
}

}  // namespace oneflow::graph
