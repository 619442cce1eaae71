#pragma once

#include "oneflow/distributed/group.h"

// All that the functions of collectives.h can do, for the bindings and the reducer.
namespace oneflow::distributed {

struct Collective {
  enum class Kind : uint8_t {
    kAllReduce,
    kBroadcast,
    kAllGather,
    kReduceScatter,
    kAllToAll,
    kBarrier
  };

  Kind kind;
  GroupId group;
  ReduceOp op = ReduceOp::kSum;
  int64_t root = 0;
  Dims counts;
  Dims receive_counts;
  // What errors call it, if not by its kind and counts. The members must agree on it.
  std::string label;
  std::optional<Seconds> timeout;  // Else the group's.
};

// `dest`, if given, has the result's shape, and may be the input.
Tensor Run(const Collective& collective, const Tensor& input, const Tensor* dest = nullptr);
// Runs in the background, and cannot be traced. `dest` must be contiguous. Neither tensor may be
// written, nor `dest` read, before the work has been waited for.
std::shared_ptr<Work> Start(const Collective& collective, const Tensor& input, const Tensor& dest);

// A message is received by a call with the same group and tag.
struct Route {
  GroupId group;
  int64_t peer;  // A rank of the job. For receiving, -1 is any.
  int64_t tag = 0;
};

// These are ops.
void Send(const Tensor& input, const Route& route);
Tensor Receive(const Dims& shape, DType dtype, Device device, const Route& route);
// These are like Start.
std::shared_ptr<Work> StartSend(const Tensor& input, const Route& route);
std::shared_ptr<Work> StartReceive(const Tensor& dest, const Route& route);
// Without the host lock: takes a receive back, or fails the job if its message is on the way.
void AbandonReceive(const std::shared_ptr<Work>& work);

// Overwrites each tensor with the root's, several in one collective. Autograd sees no write.
void BroadcastAll(TensorSpan tensors, GroupId group, int64_t root, const std::string& label);

}  // namespace oneflow::distributed
