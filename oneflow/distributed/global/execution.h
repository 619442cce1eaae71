#pragma once

#include "oneflow/distributed/global/signature.h"

namespace oneflow::global {

// Whether the call runs under a signature. The others make fills, draw, overwrite or convert.
bool HasSignature(const OpCall& call);

// Gives the inferred outputs of a call their pieces, within a PieceScope. With `adopts`, the
// destination is a fill that may take any layout. Without a signature, it takes the cheapest.
void Execute(const OpCall& call, TensorSpan outputs, bool adopts,
             const Signature* signature = nullptr);

// The device of the call's global tensors.
Device GlobalDeviceOf(const OpCall& call, TensorSpan outputs);

}  // namespace oneflow::global
