#include "oneflow/graph/global_trace.h"

#include <algorithm>

#include "oneflow/distributed/global/execution.h"
#include "oneflow/graph/trace.h"
#include "oneflow/tensor/shard.h"

namespace oneflow::graph {

void GlobalTrace::BeginSearch(TensorSpan parameters, const global::SearchCosts& costs) {
  Flush();
  for (const Tensor& parameter : parameters) {
    PlacementOf(parameter.device());
    ShardOf(parameter).Trace().provisional = true;
    parameters_.push_back(parameter.Detached());
  }
  costs_ = costs;
  defers = true;
}

void GlobalTrace::NoteCall(const OpCall& call, const TensorList& outputs, bool adopts) {
  if (call.op.is_random && !outputs[0].device().is_meta()) {
    const Device device = outputs[0].device().local();
    Generator* used = call.generator ? call.generator : &DefaultGenerator(device);
    if (std::ranges::count(generators_, used, &Ref<Generator>::get) == 0)
      generators_.push_back(Ref<Generator>::Share(used));
  }
  // Local ops, which are not put off, will read the result.
  if (!std::ranges::all_of(outputs, global::IsGlobal)) Flush();
  const Origin origin = trace_.OriginNow();
  if (!defers) return;
  calls_.emplace_back(call, outputs, adopts);
  origins_.push_back(origin);
}

void GlobalTrace::NoteBoxing(const Placement& from, const Placement& to) {
  const Origin origin = trace_.OriginNow();
  if (defers || origin.section != Section::kStep) return;
  origin.after_forward ? stages_.Add(to, from) : stages_.Add(from, to);
}

void GlobalTrace::Flush() {
  if (!std::exchange(defers, false)) return;
  const global::PieceScope scope;
  std::vector<global::DeferredCall> calls = std::exchange(calls_, {});
  const std::vector<Origin> origins = std::exchange(origins_, {});
  const std::vector<Tensor> parameters = std::exchange(parameters_, {});
  global::SearchLayouts(calls, parameters, costs_);
  for (const Tensor& parameter : parameters) ShardOf(parameter).Trace().provisional = false;
  // Writes were counted when the calls were first made, so they cannot tell old results from new.
  const bool shared = std::exchange(shares_boxing, false);
  for (size_t i = 0; const global::DeferredCall& call : calls) {
    const Trace::OriginScope origin(trace_, origins[i++]);
    global::Execute(call.call(), call.outputs, call.adopts, call.signature.get());
  }
  shares_boxing = shared;
}

}  // namespace oneflow::graph
