#pragma once

#include "oneflow/dispatch/interpreter.h"
#include "oneflow/tensor/shard.h"

// Random global tensors have the values that one device would draw, however they are split.
namespace oneflow::global {

// What Shard::draw is for a call of "random" with this result.
decltype(Shard::draw) PutOffDraw(const OpCall& call, const TensorMeta& whole);

// The state that the first rank of the placement has for a generator, on each of its ranks.
RandomKey FirstRanksState(RandomKey own, const Placement& placement);

}  // namespace oneflow::global
