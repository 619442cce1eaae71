#pragma once

#include "oneflow/dispatch/op_expr.h"

// The steps that views are made of. Their attributes hold resolved values: no negative dimensions
// and no -1 sizes.
namespace oneflow::ops {

struct DimAttrs {
  int64_t dim;
};
struct SliceAttrs {
  int64_t dim;
  int64_t start;
  int64_t length = 1;
  int64_t step = 1;
};
struct DiagonalAttrs {
  int64_t offset;
  int64_t dim1;
  int64_t dim2;
};
struct UnfoldAttrs {
  int64_t dim;
  int64_t size;
  int64_t step;
};
struct AsStridedAttrs {
  // From the input's first element, so that the step can be replayed on another storage.
  int64_t relative_offset;
};

extern const OpExpr kReshapeView;    // List: the shape.
extern const OpExpr kSqueezeView;    // DimMask.
extern const OpExpr kUnsqueezeView;  // DimAttrs.
extern const OpExpr kPermuteView;    // List: the order.
extern const OpExpr kExpandView;     // List: the shape.
extern const OpExpr kSliceView;      // SliceAttrs.
extern const OpExpr kSelectView;     // SliceAttrs.
extern const OpExpr kSplitView;      // DimAttrs. List: the sizes.
extern const OpExpr kUnbindView;     // DimAttrs.
extern const OpExpr kDiagonalView;   // DiagonalAttrs.
extern const OpExpr kUnfoldView;     // UnfoldAttrs.
extern const OpExpr kAsStridedView;  // AsStridedAttrs. Lists: shape, strides.
extern const OpExpr kDTypeView;      // Word<DType>.

}  // namespace oneflow::ops
