#pragma once

#include "oneflow/distributed/global/route.h"
#include "oneflow/tensor/tensor.h"

namespace oneflow::global {

struct Traveller {
  Tensor piece;  // Undefined outside the placement.
  Dims shape;    // Of the whole value.
  DType dtype;
  Hop hop;
};

// Replaces each piece with the one that its hop leads to. Several travellers share one all-reduce,
// all-gather or reduce-scatter, and must agree on it, on their dtype and on the axis.
void TakeHop(std::span<Traveller> travellers);

}  // namespace oneflow::global
