#include "oneflow/graph/executable.h"

#include <algorithm>

#include "oneflow/graph/passes/passes.h"

namespace oneflow::graph {
namespace {

using Clock = std::chrono::steady_clock;

// A smaller job ends sooner than another thread could use the host lock.
constexpr int64_t kUnlockElements = 16384;
// The clock is read once for this many elements, each step counting for at least kStepElements.
constexpr int64_t kElementsPerLook = 1 << 20;
constexpr int64_t kStepElements = 256;
constexpr auto kSignalInterval = std::chrono::milliseconds(100);

}  // namespace

// The time in which this thread runs kernels.
class Executable::Unlocked {
 public:
  Unlocked(Stream& stream, bool unlock) : stream_(stream), unlock_(unlock) { Enter(); }

  Stream& stream() const { return stream_; }

  // Now and then, lets the host handle Ctrl-C.
  void Pass(int64_t elements) {
    elements_ += elements;
    if (elements_ < kElementsPerLook) return;
    elements_ = 0;
    const Clock::time_point now = Clock::now();
    if (!last_check_) last_check_ = now;
    if (now - *last_check_ < kSignalInterval) return;
    host_.reset();
    thread_.reset();
    Host().check_signals();
    Enter();
    last_check_ = Clock::now();
  }

 private:
  void Enter() {
    thread_.emplace(stream_);
    if (unlock_) host_.emplace();
  }

  Stream& stream_;
  bool unlock_;
  std::optional<StreamThreadScope> thread_;
  std::optional<HostUnlock> host_;
  int64_t elements_ = 0;
  std::optional<Clock::time_point> last_check_;
};

Executable::Executable(Job job) : job_(std::move(job)) {
  if (!job_.nodes.empty()) device_ = job_.nodes[0].device;
  for (const Value& value : job_.values) {
    Require<kNotImplementedError>(value.device == device_,
                                  "a graph runs on one device, but this one uses ", device_,
                                  " and ", value.device);
  }
  Optimize(job_);
  memory_ = PlanMemory(job_);
  const std::vector<ValueFacts> facts = Analyze(job_);
  auto node = job_.nodes.begin();
  for (int section = 0; section < kNumSections; ++section) {
    sections_[section].begin = steps_.size();
    for (; node != job_.nodes.end() && static_cast<int>(node->origin.section) == section; ++node)
      AddStep(*node, facts);
    sections_[section].end = steps_.size();
  }
  FindDerivations();
}

Placement Executable::PlaceOf(const Operand& operand) const {
  if (!operand.present()) return {-1};
  Placement place = memory_.places[operand.value];
  // An empty view may lie anywhere.
  if (Product(operand.meta.shape) > 0) place.offset += operand.offset * SizeOf(operand.meta.dtype);
  return place;
}

void Executable::AddStep(const Node& node, const std::vector<ValueFacts>& facts) {
  const auto is_empty = [](const Operand& output) { return Product(output.meta.shape) == 0; };
  const bool writes_inputs = !node.updates.empty() && !node.has_dest();
  if (node.is("empty") ||
      (!node.outputs.empty() && !writes_inputs && std::ranges::all_of(node.outputs, is_empty)))
    return;
  Step& step = steps_.emplace_back(&node.kernel(), &node, args_.size(), kStepElements);
  AppendArgs(args_, node);
  for (const auto* operands : {&node.inputs, &node.outputs}) {
    for (const Operand& operand : *operands) {
      TensorArg& arg = args_[places_.size()];
      if (operand.present()) arg.block = job_.values[facts[operand.value].root].block;
      step.elements = std::max(step.elements, arg.numel());
      places_.push_back(PlaceOf(operand));
    }
  }
  elements_ += std::min(step.elements, kUnlockElements);
  if (!step.kernel->prepare) return;
  const std::span<const TensorArg> args(args_.begin() + static_cast<ptrdiff_t>(step.first_arg),
                                        args_.end());
  step.plan = step.kernel->prepare({CurrentStream(device_), args.first(node.inputs.size()),
                                    args.subspan(node.inputs.size()), node.attrs});
}

void Executable::FindDerivations() {
  const auto first_state =
      static_cast<int32_t>(kFirstInput + job_.inputs.size() + job_.outputs.size());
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

void Executable::Launch(const Step& step, const Frame& frame, Stream& stream) {
  const Node& node = *step.node;
  const std::span<TensorArg> args(args_.data() + step.first_arg,
                                  node.inputs.size() + node.outputs.size());
  for (const Placement* place = &places_[step.first_arg]; TensorArg & arg : args) {
    if (arg.present) arg.data = frame.regions[place->region] + place->offset;
    ++place;
  }
  RandomKey key;
  if (node.op->is_random)
    key = (node.generator ? *node.generator : BackendFor(device_.type).DefaultGenerator(device_))
              .Draw();
  step.kernel->run({stream, args.first(node.inputs.size()), args.subspan(node.inputs.size()),
                    node.attrs, step.kernel->data, key, step.plan.get()});
}

void Executable::RunSteps(Range range, const Frame& frame, Unlocked& unlocked, bool interruptible) {
  for (const Step& step : std::span(steps_).subspan(range.begin, range.end - range.begin)) {
    try {
      Launch(step, frame, unlocked.stream());
    } catch (Error& error) {
      const Origin& origin = step.node->origin;
      const std::string& scope = job_.labels[origin.scope];
      error.SetOrigin(DescribeOp(*step.node));
      error.AddNote(Join({"  in a graph, traced at ", job_.labels[origin.line],
                          scope.empty() ? "" : " in the module ", scope}));
      throw;
    }
    if (interruptible) unlocked.Pass(step.elements);
  }
}

bool Executable::Run(Frame& frame) {
  Unlocked unlocked(CurrentStream(device_), elements_ * job_.micro_batches >= kUnlockElements);
  // Once the update has begun it must end, or some weights would be a step ahead of the others.
  const auto run = [&](Section section) {
    RunSteps(sections_[static_cast<int>(section)], frame, unlocked, section < Section::kUpdate);
  };
  for (const size_t derivation : frame.stale)
    RunSteps(derivations_[derivation].steps, frame, unlocked, true);
  run(Section::kBegin);
  for (int64_t batch = 0; batch < job_.micro_batches; ++batch) {
    for (size_t i = 0; batch > 0 && i < frame.advances.size(); ++i)
      frame.regions[kFirstInput + i] += frame.advances[i];
    run(Section::kStep);
  }
  run(Section::kUpdate);
  if (job_.gate) {
    unlocked.stream().Sync();
    const Placement gate = PlaceOf(*job_.gate);
    if (frame.regions[gate.region][gate.offset] == std::byte{0}) return false;
  }
  run(Section::kApply);
  return true;
}

}  // namespace oneflow::graph
