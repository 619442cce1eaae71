#pragma once

#include "oneflow/device/accelerator.h"
#include "oneflow/graph/memory_plan.h"

namespace oneflow::graph {

// Replays a job's kernels on an accelerator, so that a call costs the host a few launches. A replay
// has its addresses and numbers built in. So inputs and outputs pass through buffers of its own,
// and random kernels read their keys from a table that is filled for each call.
class Replayer {
 public:
  // An input or output.
  struct Port {
    int64_t nbytes;  // For one micro-batch.
    bool read;
    bool written;
  };
  // What stands in for drawing a key while kernels are captured.
  using KeySource = FunctionRef<const RandomKey*(Generator&)>;
  using Part = FunctionRef<void(Stream&, Frame&, KeySource)>;

  Replayer(Device device, size_t first_port, std::vector<Port> ports, int64_t micro_batches,
           int64_t draws);

  // Whether the call can be replayed. It is captured when its addresses come twice running, so
  // that the libraries have made their plans, and a job whose state keeps moving pays nothing.
  bool Prepare(const Frame& frame, Part main, Part apply);
  // In this order. The second may be left out.
  void QueueMain(const Frame& frame);
  void QueueApply() { apply_->Queue(CurrentStream(device_)); }
  void CopyOut(const Frame& frame) const;

  // The addresses that the replay uses.
  const Frame& frame() const { return fixed_; }

 private:
  int64_t BytesOf(size_t port) const;

  Device device_;
  size_t first_port_;
  std::vector<Port> ports_;
  int64_t micro_batches_;
  int64_t draws_;
  Frame fixed_;
  std::vector<Ref<Buffer>> buffers_;  // For each port, then for the keys.
  std::vector<Generator*> generators_;
  // Last, since each waits for its last run as it goes.
  std::unique_ptr<Replay> main_;
  std::unique_ptr<Replay> apply_;
};

}  // namespace oneflow::graph
