#include "oneflow/autograd/held_objects.h"

#include <unordered_map>

#include "oneflow/autograd/variable.h"

namespace oneflow::autograd {
namespace {

// The collector asks often about a young tensor, whose history may be a million nodes long. The
// bound matters only to a hook that was added after the nodes behind it: see Node::JoinHostGraph.
constexpr int kMostObjects = 10000;

// An object is entered once all references to it have been found in objects entered before.
class OwnershipWalk final : public SavedVisitor {
 public:
  explicit OwnershipWalk(FunctionRef<void(void*)> visit) : visit_(visit) {}

  void Enter(const Tensor& tensor) {
    Visit(tensor.impl()->view.base);
    Visit(Grad(tensor));
    Visit(RecordedNode(tensor));
  }

  void Enter(const Node& node) {
    for (const Edge& edge : node.inputs) Visit(edge.node.get());
    for (const NodeOutput& output : node.outputs) {
      if (output.hook) visit_(output.hook->host_object());
      if (output.post_hook) visit_(output.post_hook->host_object());
    }
    node.VisitSaved(*this);
  }

  void Finish() {
    for (int budget = kMostObjects; budget > 0 && !(nodes_.empty() && tensors_.empty()); --budget) {
      nodes_.empty() ? Enter(*Pop(tensors_)) : Enter(*Pop(nodes_));
    }
  }

  void Visit(const SavedTensor& saved) override {
    if (saved.packed() && saved.packed()->use_count() == 1) visit_(saved.packed()->host_object());
  }

  // A tensor holds one reference to its host object for all its other owners together.
  void Visit(const Tensor& tensor) override {
    if (!tensor) return;
    void* const object = tensor.impl()->host_object();
    if (!FoundAll(tensor.impl(), tensor.impl()->use_count() - (object ? 1 : 0))) return;
    object ? visit_(object) : tensors_.push_back(&tensor);
  }

 private:
  void Visit(const Node* node) {
    if (!node) return;
    if (node->host_object()) {
      visit_(node->host_object());
    } else if (FoundAll(node, node->use_count())) {
      nodes_.push_back(node);
    }
  }

  bool FoundAll(const void* object, size_t references) {
    return references == 1 || ++found_[object] == references;
  }

  template <class T>
  static const T* Pop(SmallVector<const T*, 8>& stack) {
    const T* top = stack.back();
    stack.pop_back();
    return top;
  }

  FunctionRef<void(void*)> visit_;
  SmallVector<const Node*, 8> nodes_;
  SmallVector<const Tensor*, 8> tensors_;
  std::unordered_map<const void*, size_t> found_;
};

void Walk(const auto& start, FunctionRef<void(void*)> visit) {
  OwnershipWalk walk(visit);
  walk.Enter(start);
  walk.Finish();
}

}  // namespace

void VisitHeldObjects(const Tensor& tensor, FunctionRef<void(void*)> visit) { Walk(tensor, visit); }
void VisitHeldObjects(const Node& node, FunctionRef<void(void*)> visit) { Walk(node, visit); }

}  // namespace oneflow::autograd
