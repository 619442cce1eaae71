#pragma once

#include "oneflow/autograd/variable.h"
#include "oneflow/distributed/collective_call.h"

namespace oneflow::distributed {

// Averages the gradients of DistributedDataParallel's parameters over a group. They live in
// buckets, and each bucket starts on its way once it and those before it are full. So every rank
// starts the same collectives in the same order, whichever parameters it uses; the end of the
// backward pass starts those that are left. Guarded by the host lock.
class Reducer final : public autograd::GradObserver, public std::enable_shared_from_this<Reducer> {
 public:
  struct Options {
    GroupId group;
    int64_t bucket_bytes;
    int64_t bucket_parameters;
    // Otherwise all start at the end, and cannot get between the backward pass's own collectives.
    bool overlaps;
  };

  Reducer(TensorSpan parameters, const Options& options);

  // Before each forward pass that records history: whether its gradients are to be averaged.
  void Prepare(bool averages);
  // In a backward pass that has reached the output of one whose gradients are.
  void NoteOutput();

  void BeforeGrad(size_t index) override;
  void AfterGrad(size_t index) override;

 private:
  struct Parameter {
    Tensor tensor;
    std::optional<TensorMeta> meta;  // When the buckets were made, unless it was frozen.
    size_t bucket = 0;
    int64_t offset = 0;
    // A reentrant checkpoint runs a pass of its own, so a gradient may come in several parts.
    int64_t expected = 1;
    int64_t arrivals = 0;
  };

  struct Bucket {
    std::vector<size_t> members;
    int64_t length = 0;
    std::string label;
    Tensor flat;

    bool is_open = false;
    size_t complete = 0;
    std::shared_ptr<Work> work;
    bool is_stale = false;  // A gradient was added to after the start.
  };

  void MakeBuckets();
  void Begin();
  void End(bool succeeded);
  void Finish();
  void FinishTraced();
  void Abandon();
  void LearnOrder();

  bool Owns(const Parameter& parameter) const;
  void Open(Bucket& bucket);
  Tensor SlotOf(const Parameter& parameter) const;
  bool LivesInBucket(const Parameter& parameter) const;
  void MoveIn(const Parameter& parameter);
  void StartBucket(Bucket& bucket);

  Options options_;
  std::vector<Parameter> parameters_;
  std::vector<size_t> order_;  // In which gradients are expected.
  bool order_is_learnt_ = false;
  std::vector<Bucket> buckets_;

  bool is_armed_ = false;
  std::optional<std::thread::id> pass_;
  size_t started_ = 0;
  std::vector<size_t> arrived_;
};

}  // namespace oneflow::distributed
