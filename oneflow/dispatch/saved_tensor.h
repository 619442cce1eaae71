#pragma once

#include "oneflow/tensor/tensor.h"

namespace oneflow {

// A value kept for a backward pass. It holds no history, so it can never form a cycle with the
// node that keeps it, and it is unaffected if the tensor is later rebound.
class SavedTensor {
 public:
  SavedTensor() = default;
  explicit SavedTensor(const Tensor& tensor)
      : value_(tensor.Detached()), version_(value_.impl()->version()->value) {}

  // Raises if the value has been written in place since.
  const Tensor& Get() const {
    if (value_) {
      const int64_t now = value_.impl()->version()->value;
      Require(now == version_, "a ", value_.dtype(), " tensor of shape ", value_.shape(),
              " that this gradient needs was modified by an inplace operation: it is at version ",
              now, ", but was saved at version ", version_,
              ". Use the out-of-place op, or clone the tensor first");
    }
    return value_;
  }

 private:
  Tensor value_;
  int64_t version_ = 0;
};

}  // namespace oneflow
