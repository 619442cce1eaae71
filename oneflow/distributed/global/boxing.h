#pragma once

#include "oneflow/distributed/global/route.h"
#include "oneflow/tensor/tensor.h"

// Turning this rank's piece of a value in one layout into its piece in another. Every rank of the
// job calls these alike; outside a placement, a piece is undefined.
namespace oneflow::global {

struct Boxing {
  Tensor piece;
  Dims shape;  // Of the whole value.
  DType dtype;
  Spread from;
  Spread to;
};

// The result has any strides, and may be an alias of the piece.
Tensor Box(const Boxing& boxing);

// Which collectives of one kind, dtype and group are joined into one.
struct Fusion {
  bool all_reduce = false;
  bool reduce_scatter = false;
  bool all_gather = false;
  int64_t most_bytes = 0;
  int64_t most_tensors = 0;
};
std::vector<Tensor> BoxAll(std::span<const Boxing> boxings, const Fusion& fusion);

// Has the first rank of each boxing's source describe it on standard error.
void SetBoxingLog(bool on);

}  // namespace oneflow::global
