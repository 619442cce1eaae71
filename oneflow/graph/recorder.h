#pragma once

#include <unordered_map>

#include "oneflow/dispatch/interpreter.h"
#include "oneflow/graph/job.h"

namespace oneflow::graph {

// While one lives, the lazy interpreter appends its thread's calls to the job, instead of running
// them. Passes use it as it is, to write new nodes as ordinary ops; Trace adds what user code
// needs.
class Recorder {
 public:
  explicit Recorder(Job& job);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  virtual ~Recorder();

  // The one that takes this thread's calls, if any.
  static Recorder* Active();
  TraceId id() const { return id_; }

  Tensor TensorFor(const Operand& operand);
  // Where the tensor's present contents are.
  Operand OperandFor(const Tensor& tensor);

  void Record(const OpCall& call, TensorList& outputs);
  // Is told of each call that only makes views.
  virtual void NoteViews(const Tensor& /*input*/, const TensorList& /*views*/) {}

  Origin origin;  // Of the nodes to come.

 protected:
  // Makes sure that a tensor that is not lazy has a value.
  virtual void Capture(const Tensor& tensor);
  virtual void BeforeNode() {}
  void SetValue(const Storage& storage, ValueId value) { current_[&storage] = value; }

 private:
  void Grow(const Storage& storage);

  Job& job_;
  TraceId id_;
  TraceId outer_trace_ = ActiveTrace();
  Recorder* outer_;
  // Holds no references, which would keep the engine from reusing gradients. An address that comes
  // back is set anew before it is read.
  std::unordered_map<const Storage*, ValueId> current_;
};

}  // namespace oneflow::graph
