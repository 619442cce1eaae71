#pragma once

#include <string>
#include <unordered_map>

#include "oneflow/tensor/tensor.h"

namespace oneflow::ops {

// With a 0-dim tensor `i`, `x[i]` is a view in eager mode. A trace does not know the position, and
// so makes a copy. While this lives, it watches its thread's such copies for writes that never
// reach `x`.
class TracedPositions {
 public:
  TracedPositions();
  TracedPositions(const TracedPositions&) = delete;
  TracedPositions& operator=(const TracedPositions&) = delete;
  ~TracedPositions();

  // Both do nothing outside a trace.
  static void NoteCopy(const Tensor& copy, const Tensor& source);
  // `x[i] += y` ends by assigning the copy back.
  static void NoteAssignment(const Tensor& target, const Tensor& value);

  void RequireNoLostWrites() const;

 private:
  struct Copy {
    Ref<Storage> storage;
    Ref<Storage> source;
    uint64_t writes_kept;
    std::string line;
  };
  std::unordered_map<const Storage*, Copy> copies_;
};

}  // namespace oneflow::ops
