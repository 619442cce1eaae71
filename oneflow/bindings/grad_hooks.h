#pragma once

#include "oneflow/bindings/object.h"
#include "oneflow/tensor/tensor.h"

// A tensor's gradient hooks are the values of one dict, which Python edits directly.
namespace oneflow::python {

// Made on first use.
Object HooksOf(const Tensor& tensor, bool after_accumulation);

}  // namespace oneflow::python
