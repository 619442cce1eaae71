#pragma once

#include "oneflow/base/settings.h"
#include "oneflow/graph/memory_plan.h"
#include "oneflow/graph/replayer.h"

namespace oneflow::graph {

// An optimised job as flat lists of kernel calls. Running one needs only an address for each region
// of the memory plan, and touches no tensor, so it needs no host lock.
class Executable {
 public:
  // Some of the steps.
  struct Range {
    size_t begin = 0;
    size_t end = 0;
  };
  // Steps of the prologue that depend on the same states.
  struct Derivation {
    Range steps;
    std::vector<size_t> states;
  };

  explicit Executable(Job job);

  // Whether the settings that it was built for still hold.
  bool IsCurrent() const { return threads_ == NumThreads() && packing_ == GetPackingMode(); }
  const Job& job() const { return job_; }
  const MemoryPlan& memory() const { return memory_; }
  const std::vector<Derivation>& derivations() const { return derivations_; }
  size_t num_steps() const { return steps_.size(); }
  // False if the job's lead would change the results, because one part of a step writes state that
  // the other uses. See Note [Pipelines].
  bool KeepsOrderOfState() const;

  // Runs the derivations in `stale`, then the other sections. Call it with the host lock. Returns
  // whether the gate let the last one run.
  bool Run(Frame& frame, std::span<const size_t> stale);

 private:
  struct Step {
    const Kernel* kernel;
    const Node* node;
    size_t first_arg;
    size_t device;  // In the order of the memory plan's.
    int64_t elements;
    std::unique_ptr<KernelPlan> plan;
  };
  class Runner;

  void AddStep(const Node& node, const std::vector<ValueFacts>& facts);
  void FindDerivations();
  void FindBackwardBegin();
  void OfferReplay(const std::vector<ValueFacts>& facts);
  Address PlaceOf(const Operand& operand) const;

  int threads_ = NumThreads();
  PackingMode packing_ = GetPackingMode();
  Job job_;
  MemoryPlan memory_;
  std::vector<Step> steps_;
  std::vector<TensorArg> args_;
  std::vector<Address> places_;  // Of each of `args_`.
  std::array<Range, kNumSections> sections_;
  size_t backward_begin_ = 0;  // Within the section kStep.
  std::vector<Derivation> derivations_;
  int64_t elements_ = 0;
  std::optional<Replayer> replayer_;
};

}  // namespace oneflow::graph
