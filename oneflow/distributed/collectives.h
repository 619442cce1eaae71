#pragma once

#include "oneflow/device/communicator.h"
#include "oneflow/tensor/tensor.h"

// Collectives as ops: they run eagerly or are traced into a job, on the CPU or a GPU, for any
// dtype. They take local tensors of any strides, return new contiguous ones, and record no
// gradient.
namespace oneflow::distributed {

// This process's place in the job: from init_process_group, or else from the environment, and in a
// job of one if that names none. Asking connects to nothing.
int64_t Rank();
int64_t WorldSize();
int64_t LocalRank();

// An ordered list of ranks that communicate.
using GroupId = int64_t;
// The same id for the same list, which need not be sorted. Only members ever have to ask, in any
// order; they connect at their first collective, which also joins the job if need be.
GroupId GroupOf(const Dims& ranks);

using oneflow::ReduceOp;

// Below, a member is a position in the group's list, and counts has an entry for each member, in
// elements, 0 included.
Tensor AllReduce(const Tensor& input, GroupId group, ReduceOp op = ReduceOp::kSum);
// Every member passes a tensor of one shape and dtype, and gets the values of `root`'s.
Tensor Broadcast(const Tensor& input, GroupId group, int64_t root);
// The members' elements, in row-major order, one member after another, as a vector.
Tensor AllGather(const Tensor& input, GroupId group, const Dims& counts);
// This member's stretch of the reduced elements, as a vector.
Tensor ReduceScatter(const Tensor& input, GroupId group, const Dims& counts,
                     ReduceOp op = ReduceOp::kSum);
// Sends the i-th stretch of the elements to member i, and returns what arrives, as a vector.
Tensor AllToAll(const Tensor& input, GroupId group, const Dims& send_counts,
                const Dims& receive_counts);

// Between two ranks of the job. Messages from one rank to another arrive in order. Send takes a
// copy and never waits for the matching Receive, so two ranks may send to each other first.
void Send(const Tensor& input, int64_t to_rank);
Tensor Receive(const Dims& shape, DType dtype, Device device, int64_t from_rank);

// While one lives, collectives that this thread calls or traces run on a GPU's current stream, in
// line with its kernels. Otherwise they run on its communication stream.
class InlineCollectivesScope {
 public:
  explicit InlineCollectivesScope(bool in_line);
  InlineCollectivesScope(const InlineCollectivesScope&) = delete;
  InlineCollectivesScope& operator=(const InlineCollectivesScope&) = delete;
  ~InlineCollectivesScope();

 private:
  bool previous_;
};

// What this rank's collectives have moved since it started, counted as they run, in graphs too.
struct Traffic {
  int64_t calls = 0;
  int64_t bytes = 0;  // Sent to other ranks, by the usual ring algorithms.
};
Traffic TrafficSoFar();

}  // namespace oneflow::distributed
