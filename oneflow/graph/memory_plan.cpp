#include "oneflow/graph/memory_plan.h"

#include "oneflow/base/free_ranges.h"

namespace oneflow::graph {
namespace {

// A cache line, and what a GPU's libraries like.
constexpr int64_t kHostAlignment = 64;
constexpr int64_t kDeviceAlignment = 256;

class Planner {
 public:
  explicit Planner(const Job& job)
      : job_(job),
        facts_(Analyze(job)),
        ends_(job.values.size(), kNoNode),
        passed_on_(job.values.size()) {
    plan_.places.reserve(job.values.size());
    for (const Value& value : job.values) {
      const size_t index = plan_.IndexOf(value.device);
      if (index == plan_.devices.size()) plan_.devices.push_back({value.device});
      plan_.places.push_back({MemoryPlan::RegionOf(index, MemoryPlan::kArena)});
    }
    free_.resize(plan_.first_input());
  }

  MemoryPlan Run() && {
    PlaceOutside();
    FindLifetimes();
    std::vector<SmallVector<ValueId, 2>> dying(job_.nodes.size() + 1);
    for (NodeId id = 0; const Node& node : job_.nodes) {
      for (const Operand& output : node.outputs) {
        if (node.has_dest() || !InArena(output.value)) continue;
        const ValueId donor = &output == node.outputs.data() ? FindDonor(node, id) : kNoValue;
        if (donor != kNoValue) passed_on_[donor] = true;
        plan_.places[output.value].offset =
            donor != kNoValue ? plan_.places[donor].offset : Take(output.value);
        dying[ends_[output.value]].push_back(output.value);
      }
      for (const ValueId value : dying[id++]) {
        if (!passed_on_[value] && SizeOfValue(value) > 0)
          free_[plan_.places[value].region].Give(plan_.places[value].offset, SizeOfValue(value));
      }
    }
    for (size_t value = 0; value < facts_.size(); ++value)
      plan_.places[value] = plan_.places[facts_[value].root];
    return std::move(plan_);
  }

 private:
  size_t DeviceOf(ValueId value) const { return plan_.IndexOf(job_.values[value].device); }
  bool InArena(ValueId value) const {
    return IsIn(value, MemoryPlan::kArena) || IsIn(value, MemoryPlan::kStep);
  }
  bool IsIn(ValueId value, MemoryPlan::Part part) const {
    return plan_.places[value].region == MemoryPlan::RegionOf(DeviceOf(value), part);
  }
  int64_t SizeOfValue(ValueId value) const {
    const int64_t unit = job_.values[value].device.is_cpu() ? kHostAlignment : kDeviceAlignment;
    return CheckedMul(CeilDiv(job_.values[value].nbytes, unit), unit);
  }

  // By best fit. The arena grows only if nothing fits.
  int64_t Take(ValueId value) {
    const int64_t nbytes = SizeOfValue(value);
    if (nbytes == 0) return 0;
    FreeRanges& free = free_[plan_.places[value].region];
    if (const std::optional<int64_t> offset = free.TakeBestFit(nbytes)) return *offset;
    DeviceBytes& bytes = plan_.devices[DeviceOf(value)];
    int64_t& size = IsIn(value, MemoryPlan::kStep) ? bytes.step : bytes.arena;
    const int64_t offset = free.TakeEndingAt(size);
    size = CheckedAdd(offset, nbytes);
    return offset;
  }

  Section SectionAt(NodeId id) const {
    return id < std::ssize(job_.nodes) ? job_.nodes[id].origin.section : Section::kApply;
  }

  void PlaceOutside() {
    auto region = static_cast<int32_t>(plan_.first_input());
    const auto place = [&](ValueId value) { plan_.places[facts_[value].root].region = region++; };
    for (const Operand& input : job_.inputs) place(input.value);
    for (const Operand& output : job_.outputs) place(output.value);
    for (const State& state : job_.states) place(state.tensor.value);
    for (const Constant& constant : job_.constants) place(constant.value);
  }

  void FindLifetimes() {
    const auto after_steps = std::ranges::find_if(
        job_.nodes, [](const Node& node) { return node.origin.section > Section::kStep; });
    const auto last_step = static_cast<NodeId>(after_steps - job_.nodes.begin()) - 1;
    for (const ValueFacts& facts : facts_) {
      ends_[facts.root] = std::max({ends_[facts.root], facts.producer, facts.last_reader});
    }
    for (size_t value = 0; value < facts_.size(); ++value) {
      const ValueFacts& facts = facts_[value];
      if (facts.producer == kNoNode || static_cast<size_t>(facts.root) != value) continue;
      const Section made = SectionAt(facts.producer);
      const Section ends = SectionAt(ends_[value]);
      if (made == Section::kPrologue && ends != made) {
        int64_t& cache = plan_.devices[DeviceOf(facts.root)].cache;
        plan_.places[value] = {MemoryPlan::RegionOf(DeviceOf(facts.root), MemoryPlan::kCache),
                               cache};
        cache = CheckedAdd(cache, SizeOfValue(facts.root));
      } else if (made == Section::kBegin && ends == Section::kStep) {
        ends_[value] = last_step;  // The next micro-batch needs it again.
      } else if (made == Section::kStep && job_.lead > 0 && InArena(facts.root)) {
        plan_.places[value].region = MemoryPlan::RegionOf(DeviceOf(facts.root), MemoryPlan::kStep);
      }
    }
  }

  // An input that dies here, and over which the kernel can write its first output while it is in
  // cache.
  ValueId FindDonor(const Node& node, NodeId id) const {
    const Operand& output = node.outputs[0];
    const uint32_t allowed = node.kernel().overwrites;
    const auto lines_up = [&](size_t i) {
      const Operand& input = node.inputs[i];
      return i < 32 && Contains(allowed, static_cast<int64_t>(i)) && job_.IsWhole(input) &&
             input.meta.dtype == output.meta.dtype && input.meta.shape == output.meta.shape &&
             SameLayout(output.meta.shape, input.meta.strides, output.meta.strides);
    };
    if (allowed == 0 || !job_.IsWhole(output)) return kNoValue;
    for (const Operand& candidate : node.inputs) {
      if (!candidate.present()) continue;
      const ValueId root = facts_[candidate.value].root;
      bool fits = ends_[root] == id && InArena(root) &&
                  candidate.meta.device == output.meta.device &&
                  SectionAt(facts_[root].producer) == node.origin.section &&
                  job_.values[root].block == job_.values[output.value].block;
      for (size_t i = 0; fits && i < node.inputs.size(); ++i) {
        fits = node.inputs[i].value != candidate.value || lines_up(i);
      }
      if (fits) return root;
    }
    return kNoValue;
  }

  const Job& job_;
  std::vector<ValueFacts> facts_;
  std::vector<NodeId> ends_;      // For each root, the last node that needs its memory.
  std::vector<bool> passed_on_;   // Its memory has gone straight to another value.
  std::vector<FreeRanges> free_;  // Of each region that is scratch.
  MemoryPlan plan_;
};

}  // namespace

MemoryPlan PlanMemory(const Job& job) { return Planner(job).Run(); }

}  // namespace oneflow::graph
