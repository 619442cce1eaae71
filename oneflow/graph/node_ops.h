#pragma once

#include <string>

#include "oneflow/graph/job.h"

// What a node computes, where the name of its op does not say.
namespace oneflow::graph {

// Which functor and variant a pointwise op is.
struct FunctorVariant {
  int64_t functor;
  int64_t variant;
};
// Null for other ops.
const FunctorVariant* FindFunctor(const Node& node);

// The op's name, and for a fused node the ops in it.
std::string DescribeOp(const Node& node);

}  // namespace oneflow::graph
