#pragma once

#include "oneflow/distributed/global/signature.h"

namespace oneflow::global {

// A call whose work on pieces has been put off.
struct DeferredCall {
  DeferredCall(const OpCall& call, TensorSpan results, bool adopts);
  OpCall call() const { return {*op, inputs, attrs, dest ? &dest : nullptr, generator.get()}; }

  const OpExpr* op;
  TensorList inputs;
  Attrs attrs;
  Tensor dest;
  Ref<Generator> generator;
  TensorList outputs;
  bool adopts;
  // At first the cheapest for this call alone. Null for a call that has none.
  std::shared_ptr<const Signature> signature;
};

// Both in the time that a rank takes to send one byte.
struct SearchCosts {
  double arithmetic_step;
  double collective;
};

// Chooses the calls' signatures together, and spreads the parameters anew to suit them.
void SearchLayouts(std::span<DeferredCall> calls, TensorSpan parameters, const SearchCosts& costs);

}  // namespace oneflow::global
