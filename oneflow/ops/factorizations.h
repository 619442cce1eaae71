#pragma once

#include "oneflow/ops/arguments.h"

// The primitives under `oneflow.linalg` that solve equations, and what its files share.
namespace oneflow::ops {

void RequireSquare(const Tensor& matrices);
// For a factorization's inference: float32 or float64 matrices, of sizes that LAPACK can count.
void RequireFactorable(const Tensor& matrices);
Dims ColumnMajorStrides(const Dims& shape);

struct LuFactors {
  Tensor lu;
  Tensor pivots;
  Tensor rows;  // The row of the matrix that each row of `lu` came from.
  Tensor info;
};
LuFactors FactorLu(const Tensor& a, bool check);
// The unit lower and the upper factor that lie in `lu`.
Tensor LowerFactor(const Tensor& lu);
Tensor UpperFactor(const Tensor& lu);

// The X with A X = B, and the X with X A = B. Leading dimensions broadcast.
Tensor SolveLeft(const Tensor& a, const Tensor& b, bool upper, bool unit_diagonal = false);
Tensor SolveRight(const Tensor& a, const Tensor& b, bool upper, bool unit_diagonal = false);

// The tolerances are float64, one for each matrix.
Tensor PseudoInverse(const Tensor& a, const Tensor& absolute, const Tensor& relative);

}  // namespace oneflow::ops
