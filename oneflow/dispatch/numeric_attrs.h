#pragma once

#include "oneflow/dispatch/op_attrs.h"

// The attributes of the numerical primitives. Those of the factorizations and the Fourier transform
// take float32 or float64, with any leading dimensions.
namespace oneflow {

// "lu_factor" (A) -> (LU, int32 row swaps from 1, int64 row of A for each row of LU, int32 info)
// "cholesky" (A) -> (L, int32 info)
struct FactorAttrs {
  Word<bool> check;  // Raise where info is not 0.
};

// "solve_triangular" (A, B) -> X, with A X = B
struct TriangularAttrs {
  Word<bool> upper;
  Word<bool> unit_diagonal;
};

// "qr" (A) -> (Q, R)
// "svd" (A) -> (S, then with `vectors` U and Vh)
// "eigh" (A) -> (values, then with `vectors` those), from the lower triangle
// "eig" (A) -> the same, as complex pairs
struct DecompositionAttrs {
  Word<bool> vectors;
  Word<bool> complete;  // Q, U and Vh are square.
};

// "pinv" (A, absolute tolerances, relative tolerances) has no attributes.

// "fft" (pairs [..., n, 2]) transforms each row of n complex numbers, without scaling.
struct FftAttrs {
  Word<bool> inverse;
};

// "extreme_at" (start [N], int64 places [M], values [M]) -> at each place, the extreme of the start
// and of the values that have that place; NaN if any is. A place outside [0, N) is passed over.
struct ExtremeAtAttrs {
  Word<bool> largest;
};

// "nms" (boxes [N, 4], best first) -> bool [N]
struct NmsAttrs {
  double threshold;
};

}  // namespace oneflow
