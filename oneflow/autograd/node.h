#pragma once

#include <memory>
#include <span>
#include <string>

#include "oneflow/dispatch/saved_tensor.h"

namespace oneflow::autograd {

class Node;

// Where a gradient goes: to one output of the forward op that `node` stands for.
struct Edge {
  Ref<Node> node;
  size_t output = 0;

  explicit operator bool() const { return static_cast<bool>(node); }
};
using Edges = SmallVector<Edge, 3>;

// Sees a gradient once it is complete, and returns the one to go on with.
class GradHook {
 public:
  virtual ~GradHook() = default;
  virtual Tensor operator()(const Tensor& grad) = 0;
  // The host object that this holds a reference to.
  virtual void* host_object() const = 0;
};

struct NodeOutput {
  TensorMeta meta;
  std::unique_ptr<GradHook> hook;
  // For a leaf: is shown the leaf itself, once its `.grad` is up to date.
  std::unique_ptr<GradHook> post_hook;
  // The leaf, or tensor that retains its gradient, whose `.grad` receives this one. Not owned: it
  // clears the pointer when it goes.
  TensorImpl* keeper = nullptr;
};

// Is shown each reference that a node keeps for its backward step.
class SavedVisitor {
 public:
  virtual void Visit(const SavedTensor& saved) = 0;
  virtual void Visit(const Tensor& tensor) = 0;

 protected:
  ~SavedVisitor() = default;
};

// A step of the backward graph. A leaf has one too, with no inputs.
//
// Once a node has a host object, that object owns it, and every C++ reference to the node counts
// as one to the object. Each holder can so report its own reference to the host's collector, which
// is what lets it free cycles through a hook or a custom Function's context.
class Node {
 public:
  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  virtual ~Node() = default;

  virtual std::string name() const = 0;
  // Computes the gradients of the inputs whose `needs` is set, from those of the outputs. At least
  // one of these is defined, unless RunsWithoutGrads.
  virtual void Backward(TensorList& output_grads, std::span<const bool> needs,
                        TensorList& input_grads) = 0;
  virtual bool RunsWithoutGrads() const { return false; }
  virtual void ReleaseSaved() {}
  virtual void VisitSaved(SavedVisitor& /*visitor*/) const {}

  bool is_leaf() const { return inputs.empty(); }
  // Greater than that of every input. Later nodes run first, so that memory is freed in the reverse
  // order of its use.
  uint64_t sequence() const { return sequence_; }
  // The stream that the forward op ran on; null on the CPU. The backward step runs there too.
  Stream* stream() const { return stream_; }
  // Call it once `outputs` is filled.
  void NoteStream();
  // Where the forward op was called, if that was in anomaly mode.
  const std::string* forward_stack() const { return forward_stack_.get(); }

  // The count is guarded by the host lock, like the rest of the graph.
  void Retain() {
    ++count_;
    if (host_object_) Host().retain(host_object_);
  }
  void Release() {
    --count_;
    if (host_object_) {
      Host().release(host_object_);
    } else if (count_ == 0) {
      Destroy();
    }
  }
  size_t use_count() const { return count_; }

  void* host_object() const { return host_object_; }
  void AttachHost(void* object);
  // Gives a finished node a host object if an input has one, or if `holds_host_objects`. The
  // collector can follow a path to a host object only while each shared node on it has its own.
  void JoinHostGraph(bool holds_host_objects = false);
  // Frees the node. Only its dying host object may call this.
  void Destroy();

  Edges inputs;  // Empty where an input needs no gradient.
  SmallVector<NodeOutput, 1> outputs;

 protected:
  // Sets the inputs, and so the node's place in the graph.
  void Connect(Edges edges);

 private:
  size_t count_ = 1;
  void* host_object_ = nullptr;
  uint64_t sequence_ = 0;
  Stream* stream_ = nullptr;
  std::unique_ptr<std::string> forward_stack_;
  Node* next_to_destroy_ = nullptr;
};

// How the host gives a node its object.
void SetNodeAdopter(void (*adopt)(Node&));

// Anomaly mode, for the whole process: nodes remember where their forward op was called, and with
// `check_nan` a backward step that produces a NaN raises.
void SetAnomalyMode(bool enabled, bool check_nan);
bool AnomalyEnabled();
bool AnomalyChecksNan();

}  // namespace oneflow::autograd
