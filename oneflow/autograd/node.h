#pragma once

#include <memory>
#include <span>
#include <string>

#include "oneflow/tensor/tensor.h"

namespace oneflow::autograd {

class Node;

// Where a gradient goes: to one output of the forward op that `node` stands for.
struct Edge {
  Ref<Node> node;
  size_t output = 0;

  explicit operator bool() const { return static_cast<bool>(node); }
};

// Sees a gradient once it is complete, and returns the one to go on with.
class GradHook {
 public:
  virtual ~GradHook() = default;
  virtual Tensor operator()(const Tensor& grad) = 0;
};

struct NodeOutput {
  TensorMeta meta;
  std::unique_ptr<GradHook> hook;
  // The leaf, or tensor that retains its gradient, whose `.grad` receives this one. Not owned: it
  // clears the pointer when it goes.
  TensorImpl* keeper = nullptr;
};

// A step of the backward graph. A leaf has one too, with no inputs.
class Node : public RefCounted {
 public:
  Node();
  ~Node() override;

  virtual std::string name() const = 0;
  // Computes the gradients of the inputs whose `needs` is set, from those of the outputs, at least
  // one of which is defined. With `release`, frees what was saved for that.
  virtual void Backward(TensorList& output_grads, std::span<const bool> needs, bool release,
                        TensorList& input_grads) = 0;

  bool is_leaf() const { return inputs.empty(); }
  // Later nodes run first, so that memory is freed in the reverse order of its use.
  uint64_t sequence() const { return sequence_; }

  SmallVector<Edge, 3> inputs;  // Empty where an input needs no gradient.
  SmallVector<NodeOutput, 1> outputs;
  void* host_object = nullptr;  // The Python object for this node, while there is one. Not owned.

 private:
  uint64_t sequence_;
};

}  // namespace oneflow::autograd
