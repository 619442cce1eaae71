#pragma once

#include "oneflow/distributed/collectives.h"
#include "oneflow/distributed/global/layout_search.h"
#include "oneflow/distributed/global/watcher.h"
#include "oneflow/graph/job.h"
#include "oneflow/graph/stage_order.h"

namespace oneflow::graph {

class Trace;

// What a trace learns of global tensors. Its job holds only this rank's ops and collectives, since
// the global interpreter lies above the lazy one.
class GlobalTrace final : public global::Watcher {
 public:
  explicit GlobalTrace(Trace& trace) : trace_(trace) {}

  // Puts off the calls that follow until a piece is needed, and then chooses their layouts, and
  // those of these parameters, together.
  void BeginSearch(TensorSpan parameters, const global::SearchCosts& costs);
  void Flush() override;
  void SetInLine(bool in_line) { in_line_.emplace(in_line); }

  const StageOrder& stages() const { return stages_; }
  // Those that global ops draw from.
  const std::vector<Ref<Generator>>& generators() const { return generators_; }

 private:
  void NoteCall(const OpCall& call, const TensorList& outputs, bool adopts) override;
  void NoteBoxing(const Placement& from, const Placement& to) override;

  Trace& trace_;
  std::optional<distributed::InlineCollectivesScope> in_line_;
  StageOrder stages_;
  std::vector<Ref<Generator>> generators_;
  global::SearchCosts costs_{};
  std::vector<Tensor> parameters_;
  std::vector<global::DeferredCall> calls_;
  std::vector<Origin> origins_;  // Of each of `calls_`.
};

}  // namespace oneflow::graph
