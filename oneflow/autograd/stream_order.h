#pragma once

#include "oneflow/autograd/node.h"
#include "oneflow/device/accelerator.h"

namespace oneflow::autograd {

// Keeps a backward pass in order although each step runs on its forward op's stream. To the caller,
// the pass is as if queued on the current stream.
class StreamOrder {
 public:
  // Null on the CPU, and while tracing. A leaf's gradient gathers on the caller's stream.
  Stream* StreamFor(const Node& node);
  // Makes the node's stream wait for a gradient that the current one has made, and returns it.
  Stream* HandOver(Device device, const Node& node);
  // Makes the caller's streams wait for all that were used.
  void Join();

 private:
  Stream* Enter(Device device, const Node& node);

  SmallVector<Stream*, 2> callers_;
  SmallVector<Stream*, 2> others_;
};

}  // namespace oneflow::autograd
