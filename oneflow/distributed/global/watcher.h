#pragma once

#include "oneflow/dispatch/interpreter.h"
#include "oneflow/tensor/sbp.h"

namespace oneflow::global {

// What a trace wants to know of global tensors. Each thread has at most one.
class Watcher {
 public:
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;

  // Null unless this thread's ops are being traced.
  static Watcher* Active();

  // Is shown each call, once its outputs are inferred. `adopts`: see Execute.
  virtual void NoteCall(const OpCall& call, const TensorList& outputs, bool adopts) = 0;
  // Is told of each boxing that sends something, on every rank.
  virtual void NoteBoxing(const Placement& from, const Placement& to) = 0;
  // Makes the pieces of all tensors so far exist, and ends `defers`.
  virtual void Flush() = 0;

  // While set, calls only work out layouts, as they do on a rank outside the placement.
  bool defers = false;
  // Whether readers that want the same layout share one boxing.
  bool shares_boxing = true;
  // If not empty, the user's line that the calls now running were made at.
  std::string line;

 protected:
  Watcher();
  ~Watcher();
};

Placement EveryRank(DeviceType type = DeviceType::kCpu);
// This rank's position; -1 if it has no pieces to work on.
int64_t OwnPosition(const Placement& placement);

// While one lives, ops run at once even if a graph is being traced.
class EagerScope {
 public:
  EagerScope() { SetActiveTrace(0); }
  EagerScope(const EagerScope&) = delete;
  EagerScope& operator=(const EagerScope&) = delete;
  ~EagerScope() { SetActiveTrace(trace_); }

 private:
  TraceId trace_ = ActiveTrace();
};

// Work on pieces is neither recorded nor cast: autograd and autocast have seen the global op.
struct PieceScope {
  GradModeScope no_grad{false};
  NoAutocastScope no_autocast;
};

}  // namespace oneflow::global
