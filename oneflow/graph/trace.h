#pragma once

#include <memory>
#include <unordered_set>

#include "oneflow/autograd/trace_journal.h"
#include "oneflow/dispatch/saved_tensor.h"
#include "oneflow/graph/global_trace.h"
#include "oneflow/graph/recorder.h"
#include "oneflow/ops/traced_positions.h"

namespace oneflow::graph {

struct TracedJob {
  Job job;
  // For each state, the tensors through which user code reached it. The first is the one that the
  // job describes.
  std::vector<std::vector<Tensor>> holders;
  bool is_pipeline = false;  // Some rank has a lead.
  // Those whose state all ranks must share while the job runs.
  std::vector<Ref<Generator>> shared_generators;
};

// Records user code. Tensors from before the trace become state, and those that it makes from host
// data become constants. It must be destroyed on the thread that made it.
class Trace final : private TracedJob, private autograd::TraceJournal, public Recorder {
 public:
  // While one lives, nodes come from where a call that was put off was made.
  class OriginScope {
   public:
    OriginScope(Trace& trace, const Origin& origin);
    OriginScope(const OriginScope&) = delete;
    OriginScope& operator=(const OriginScope&) = delete;
    ~OriginScope();

   private:
    Trace& trace_;
    Origin outer_;
  };

  Trace() : Recorder(job) {}

  GlobalTrace& global() { return global_; }
  // Of a node that was recorded now.
  Origin OriginNow();

  // A lazy tensor that stands for an argument like `example`.
  Tensor AddInput(const Tensor& example);
  // Without a name, only makes the tensor a holder, if the job has its storage already.
  void NameState(const Tensor& tensor, std::string_view name);
  // The job returns a copy of what the tensor holds now.
  void AddOutput(const Tensor& tensor);

  void SetSection(Section section);
  void SetScope(std::string_view scope) { origin.scope = Label(std::string(scope)); }
  // Starts or ends a checkpointed stretch, and returns whether one was open.
  bool SetRecompute(bool on);

  // `gate` may be undefined.
  TracedJob Finish(int64_t micro_batches, const Tensor& gate);

 private:
  void NoteViews(const Tensor& input, const TensorList& views) override;
  void Capture(const Tensor& tensor) override;
  void BeforeNode() override;
  int32_t Label(std::string text);
  void DropUnusedStates();

  struct Captured {
    Ref<Storage> storage;
    std::optional<size_t> state;
  };
  std::unordered_map<const Storage*, Captured> captured_;
  // Holders, and views of state made here, which need be none. Kept, so that addresses stay unique.
  std::unordered_map<const TensorImpl*, Tensor> seen_;
  std::vector<Ref<Storage>> input_storages_;
  std::vector<Ref<Storage>> state_storages_;
  std::unordered_map<std::string, int32_t> labels_{{"", 0}};
  int32_t segments_ = 0;
  bool origin_is_fixed_ = false;
  GlobalTrace global_{*this};
  ops::TracedPositions positions_;
  // The caller's hooks would keep lazy tensors, and see none of the later calls.
  SavedTensorHooksReset without_hooks_;
};

}  // namespace oneflow::graph
