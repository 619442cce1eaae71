#pragma once

#include "oneflow/dispatch/interpreter.h"
#include "oneflow/ops/arguments.h"

// The checks and steps that composites of several families share.
namespace oneflow::ops {

// Raises unless every element is true. It is an op, so a graph checks on every run.
void RequireAll(const Tensor& holds, std::string_view message);
// For an op whose result's shape depends on the values of `input`.
void RequireValues(const Tensor& input);
void RequireFloating(const Tensor& input);
void RequireOneDType(const Tensor& a, const Tensor& b);
void RequireMask(const Tensor& mask);
void RequireRank(const Tensor& input, int64_t least);
inline void RequireMatrices(const Tensor& input) { RequireRank(input, 2); }

// The dtype of a sum or product: the one asked for, or else int64 for integers and bools.
DType AccumulatedType(const Tensor& input, std::optional<DType> dtype);
// Integers and bools become the default float type.
Tensor ToInexact(const Tensor& input);
// Runs a formula of several steps on ToInexact(input), with halves rounded once, at the end.
Tensor InComputeType(const Tensor& input, FunctionRef<Tensor(const Tensor&)> formula);
Tensor AtLeast1d(const Tensor& input);
Tensor Transposed(const Tensor& matrices);
// 0, 1, 2... below `count`, as int64 on the device of `like`.
Tensor Iota(int64_t count, const Tensor& like);
// Each position of a dimension, in a shape that broadcasts to that of `input`.
Tensor PositionsAlong(const Tensor& input, int64_t dim);
// All sizes but the last `count`.
Dims LeadingSizes(const Tensor& input, int64_t count);
Dims Joined(Dims first, const Dims& second);

// For each value, how many elements at the start of its row of `sorted` satisfy
// `precedes(element, value)`, by bisection. Both tensors have the same leading dimensions.
Tensor CountLeading(const Tensor& sorted, const Tensor& values,
                    FunctionRef<Tensor(const Tensor&, const Tensor&)> precedes);

// Applies an op that has only a CPU kernel. A GPU's tensors travel to the host, and the results
// back.
TensorList ApplyOnHost(const OpExpr& op, TensorSpan inputs, const Attrs& attrs = {});

}  // namespace oneflow::ops
