#pragma once

#include "oneflow/dispatch/interpreter.h"
#include "oneflow/tensor/sbp.h"

// Between a global tensor and this rank's piece of it. All three are differentiable.
namespace oneflow::global {

// The piece itself if it is memory of the tensor's own; an empty vector outside the placement.
Tensor ToLocal(const Tensor& input);
// A global tensor of this shape, on the piece's memory if that is dense. Nothing is sent.
Tensor FromPiece(const Tensor& piece, Device device, const NdSbp& sbp, const Dims& shape);
// The same, with the shape worked out and copies made equal. With `check`, all ranks of the job
// compare what they were given, and all raise if it does not fit.
Tensor LocalToGlobal(const Tensor& piece, Device device, const NdSbp& sbp, bool check, bool copy);

// The global interpreter's part in those. False for any other call.
bool RunConversion(const OpCall& call, TensorList& outputs);

}  // namespace oneflow::global
