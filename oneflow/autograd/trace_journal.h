#pragma once

#include <unordered_set>
#include <vector>

#include "oneflow/autograd/node.h"

namespace oneflow::autograd {

// Tracing runs real code on real tensors, which so get lazy gradients, histories and even memory.
// While a journal lives, it notes what its thread's trace is about to change, and finally puts
// that back.
class TraceJournal {
 public:
  TraceJournal();
  TraceJournal(const TraceJournal&) = delete;
  TraceJournal& operator=(const TraceJournal&) = delete;
  // Tracing must be off by now.
  ~TraceJournal();

  // Each does nothing unless the tensor is from outside an active trace. The trace finds a tensor
  // without a gradient, whatever it has outside.
  static void BeforeGradUse(const Tensor& tensor);
  static void BeforeNewHistory(const Tensor& tensor);
  static void BeforeRebind(const Tensor& tensor);

  // Gives the tensors that were rebound their memory back, and traces a copy of the new values
  // into it.
  void TraceRebindsAsWrites();

 private:
  struct Entry {
    Tensor tensor;
    Tensor value;  // The gradient, or an alias of the memory.
    Edge history;
    ViewOrigin view;
    bool requires_grad = false;
  };
  struct Entries {
    // Null if the tensor has one already.
    Entry* Add(const Tensor& tensor);

    std::unordered_set<const TensorImpl*> known;
    std::vector<Entry> list;
  };

  static TraceJournal* For(const Tensor& tensor);
  void RestoreBindings();

  Entries grads_;
  Entries histories_;
  Entries bindings_;
};

}  // namespace oneflow::autograd
