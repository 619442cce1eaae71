#include "oneflow/graph/memory_plan.h"

#include <algorithm>
#include <map>
#include <set>

namespace oneflow::graph {
namespace {

constexpr int64_t kAlignment = 64;

int64_t Aligned(int64_t nbytes) { return CheckedMul(CeilDiv(nbytes, kAlignment), kAlignment); }

// Hands out ranges of an arena that grows as needed, by best fit.
class Arena {
 public:
  int64_t size() const { return size_; }

  int64_t Take(int64_t nbytes) {
    if (nbytes == 0) return 0;
    const auto fit = by_size_.lower_bound({nbytes, 0});
    if (fit != by_size_.end()) {
      const auto [length, offset] = *fit;
      Remove(offset);
      if (length > nbytes) Insert(offset + nbytes, length - nbytes);
      return offset;
    }
    int64_t offset = size_;
    if (!by_offset_.empty() && by_offset_.rbegin()->first + by_offset_.rbegin()->second == size_) {
      offset = by_offset_.rbegin()->first;
      Remove(offset);
    }
    size_ = CheckedAdd(offset, nbytes);
    return offset;
  }

  void Give(int64_t offset, int64_t nbytes) {
    if (nbytes == 0) return;
    if (by_offset_.contains(offset + nbytes)) nbytes += Remove(offset + nbytes);
    auto before = by_offset_.lower_bound(offset);
    if (before != by_offset_.begin()) {
      --before;
      if (before->first + before->second == offset) {
        offset = before->first;
        nbytes += Remove(offset);
      }
    }
    Insert(offset, nbytes);
  }

 private:
  void Insert(int64_t offset, int64_t length) {
    by_offset_.emplace(offset, length);
    by_size_.emplace(length, offset);
  }
  int64_t Remove(int64_t offset) {
    const int64_t length = by_offset_.extract(offset).mapped();
    by_size_.erase({length, offset});
    return length;
  }

  // The free ranges.
  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t size_ = 0;
};

class Planner {
 public:
  explicit Planner(const Job& job)
      : job_(job),
        facts_(Analyze(job)),
        ends_(job.values.size(), kNoNode),
        passed_on_(job.values.size()) {
    plan_.places.resize(job.values.size());
  }

  MemoryPlan Run() && {
    PlaceOutside();
    FindLifetimes();
    std::vector<SmallVector<ValueId, 2>> dying(job_.nodes.size() + 1);
    for (NodeId id = 0; const Node& node : job_.nodes) {
      for (const Operand& output : node.outputs) {
        if (node.has_dest() || plan_.places[output.value].region != kArena) continue;
        const ValueId donor = &output == node.outputs.data() ? FindDonor(node, id) : kNoValue;
        if (donor != kNoValue) passed_on_[donor] = true;
        plan_.places[output.value].offset =
            donor != kNoValue ? plan_.places[donor].offset : arena_.Take(SizeOfValue(output.value));
        dying[ends_[output.value]].push_back(output.value);
      }
      for (const ValueId value : dying[id++]) {
        if (!passed_on_[value]) arena_.Give(plan_.places[value].offset, SizeOfValue(value));
      }
    }
    for (size_t value = 0; value < facts_.size(); ++value)
      plan_.places[value] = plan_.places[facts_[value].root];
    plan_.arena_bytes = arena_.size();
    return std::move(plan_);
  }

 private:
  int64_t SizeOfValue(ValueId value) const { return Aligned(job_.values[value].nbytes); }
  Section SectionAt(NodeId id) const {
    return id < std::ssize(job_.nodes) ? job_.nodes[id].origin.section : Section::kApply;
  }

  void PlaceOutside() {
    int32_t region = kFirstInput;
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
        plan_.places[value] = {kCache, plan_.cache_bytes};
        plan_.cache_bytes = CheckedAdd(plan_.cache_bytes, SizeOfValue(facts.root));
      } else if (made == Section::kBegin && ends == Section::kStep) {
        ends_[value] = last_step;  // The next micro-batch needs it again.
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
      bool fits = ends_[root] == id && plan_.places[root].region == kArena &&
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
  std::vector<NodeId> ends_;     // For each root, the last node that needs its memory.
  std::vector<bool> passed_on_;  // Its memory has gone straight to another value.
  Arena arena_;
  MemoryPlan plan_;
};

}  // namespace

MemoryPlan PlanMemory(const Job& job) { return Planner(job).Run(); }

}  // namespace oneflow::graph
