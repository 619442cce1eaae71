#pragma once

#include "oneflow/autograd/node.h"

// A tensor's place in the backward graph, and the changes to a tensor that must respect it.
namespace oneflow::autograd {

// Where the tensor's gradient goes; empty if it requires none.
Edge GradientEdge(const Tensor& tensor);
// One for each, also for those that are undefined.
Edges GradientEdges(TensorSpan tensors);
// The node that made the tensor; null for a leaf.
Ref<Node> GradFn(const Tensor& tensor);
inline bool IsLeaf(const Tensor& tensor) { return !GradFn(tensor); }
// Makes `edge` the tensor's history.
void SetHistory(const Tensor& tensor, Edge edge);
// An alias of `value` with that history.
Tensor WithHistory(const Tensor& value, Edge edge);

void SetRequiresGrad(const Tensor& tensor, bool requires_grad);

// Undefined if there is none.
const Tensor& Grad(const Tensor& tensor);
// Checks shape, dtype and device. An undefined `grad` clears it.
void SetGrad(const Tensor& tensor, Tensor grad);
// The same without checks. Returns the gradient that it had.
Tensor ExchangeGrad(const Tensor& tensor, Tensor grad);
// Adds to `.grad`, taking over the memory of a first gradient that nothing else can see.
void AccumulateGrad(const Tensor& tensor, Tensor grad);
void RetainGrad(const Tensor& tensor);
bool RetainsGrad(const Tensor& tensor);

// Is told when a backward pass adds to a leaf's `.grad`: before, and after the leaf's own hooks.
class GradObserver {
 public:
  virtual void BeforeGrad(size_t index) = 0;
  virtual void AfterGrad(size_t index) = 0;

 protected:
  ~GradObserver() = default;
};
struct GradWatch {
  std::weak_ptr<GradObserver> observer;
  size_t index = 0;  // What the observer knows the leaf by.
};
GradWatch& WatchOf(const Tensor& leaf);

// The node that the tensor holds a reference to, if any. Unlike GradientEdge, it changes nothing.
Node* RecordedNode(const Tensor& tensor);
// Likewise its history; empty for a leaf.
Edge RecordedHistory(const Tensor& tensor);

// Raises if recording an in-place write to the tensor would give wrong gradients.
void RequireRecordableWrite(const Tensor& tensor);

// `tensor.data`: the same memory, with no history and a version counter of its own.
Tensor Data(const Tensor& tensor);
// `tensor.data = source`.
void SetData(const Tensor& tensor, const Tensor& source);
// `tensor.set_(source)`.
void SetStorage(const Tensor& tensor, const Tensor& source);
// `tensor.resize_(shape)`: keeps the leading elements of the storage, which grows if need be.
void Resize(const Tensor& tensor, const Dims& shape, MemoryFormat format);
// `tensor.detach_()`.
void DetachInPlace(const Tensor& tensor);
// `unsqueeze_` and its kin: `tensor` takes the layout and history of `view`, a view of it.
void BecomeView(const Tensor& tensor, const Tensor& view);

}  // namespace oneflow::autograd
