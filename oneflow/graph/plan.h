#pragma once

#include "oneflow/graph/executable.h"
#include "oneflow/graph/trace.h"

namespace oneflow::graph {

// Keeps the arena between calls, so that plans that take turns need only one.
struct Workspace : RefCounted {
  struct Arena {
    Ref<Buffer> buffer;
    int64_t nbytes = 0;
    Stream* stream = nullptr;  // Of the last call.
  };
  std::vector<Arena> arenas;  // One for each device, unless a call has it.
};

// A compiled job, bound to its state: what turns tensors into a call of an Executable.
class Plan : public RefCounted {
 public:
  struct Results {
    std::vector<Tensor> outputs;
    bool applied;
  };

  Plan(TracedJob traced, Ref<Workspace> workspace);

  // As it was traced.
  const Job& job() const { return job_; }
  const Executable& executable() const { return *executable_; }
  const Tensor& state(size_t index) const { return states_[index].holders[0].tensor; }

  // Nothing, and nothing is run, if state has been rebound in a way that needs a new trace.
  std::optional<Results> Run(TensorSpan inputs);

 private:
  struct Holder {
    Tensor tensor;
    TensorMeta meta;
    int64_t offset;
    uint32_t binding;
  };
  struct BoundState {
    std::vector<Holder> holders;
    std::optional<Section> first_write;
    // As the prologue last saw it. Without a storage, it has seen nothing.
    Ref<Storage> derived_from;
    uint64_t derived_at = 0;
    std::byte* address = nullptr;
  };
  class Call;

  void Compile();
  bool FollowRebinds();
  bool RequireSeparateStates();

  Job job_;
  std::vector<BoundState> states_;
  std::vector<bool> written_inputs_;
  std::vector<Ref<Generator>> shared_generators_;
  Ref<Workspace> workspace_;
  std::unique_ptr<Executable> executable_;
  std::vector<Ref<Buffer>> caches_;
  bool cache_is_whole_ = false;
  bool running_ = false;
};

}  // namespace oneflow::graph
