#include "oneflow/ops/view_primitives.h"

#include "oneflow/dispatch/interpreter.h"
#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

void RemoveDim(TensorMeta& meta, int64_t dim) {
  meta.shape.erase_at(dim);
  meta.strides.erase_at(dim);
}

void ReshapeGrad(GradContext& context) {
  context.Set(0, Reshape(context.grad(), context.input_meta(0).shape));
}

// For a view that shows each element at most once.
void ScatterGrad(GradContext& context) {
  Tensor result = Zeros(context.input_meta(0).shape, TensorOptions::Like(context.grad()));
  CopyInPlace(Apply(context.op(), {result}, context.attrs()), context.grad());
  context.Set(0, std::move(result));
}

// A vector of `count` totals, of the values that have each position.
Tensor SumByPosition(int64_t count, const Tensor& positions, const Tensor& values) {
  return IndexAdd(Zeros({count}, TensorOptions::Like(values)), 0, Flatten(positions),
                  Flatten(values));
}

void UnfoldGrad(GradContext& context) {
  const Dims& shape = context.input_meta(0).shape;
  const int64_t count = Product(shape);
  const Tensor positions =
      Apply(context.op(), {View(Iota(count, context.grad()), shape)}, context.attrs());
  context.Set(0, View(SumByPosition(count, positions, context.grad()), shape));
}

// The gradient passes through a picture of the storage. Input elements that share a location
// share its gradient.
void AsStridedGrad(GradContext& context) {
  const TensorMeta& input = context.input_meta(0);
  const TensorMeta& output = context.output_meta(0);
  const int64_t relative = context.attrs().As<AsStridedAttrs>().relative_offset;
  const int64_t input_at = std::max<int64_t>(0, -relative);
  const int64_t output_at = input_at + relative;
  const int64_t count = std::max(input_at + CheckedExtent(input.shape, input.strides),
                                 output_at + CheckedExtent(output.shape, output.strides));
  const Tensor all = Iota(count, context.grad());
  Tensor totals =
      SumByPosition(count, AsStrided(all, output.shape, output.strides, output_at), context.grad());
  if (OverlapsItself(input.shape, input.strides)) {
    const Tensor shares = SumByPosition(count, AsStrided(all, input.shape, input.strides, input_at),
                                        Ones(input.shape, TensorOptions::Like(totals)));
    totals = Div(totals, ClampMin(shares, 1));
  }
  context.Set(0, AsStrided(totals, input.shape, input.strides, input_at));
}

std::vector<Tensor> GradsOfParts(const GradContext& context, size_t count) {
  std::vector<Tensor> grads;
  for (size_t i = 0; i < count; ++i) {
    const TensorMeta& part = context.output_meta(i);
    grads.push_back(context.grad(i) ? context.grad(i)
                                    : Zeros(part.shape, TensorOptions::Like(part)));
  }
  return grads;
}

void ViewAsDType(ViewGeometry& view, const Attrs& attrs) {
  TensorMeta& meta = view.meta;
  const DType dtype = attrs.As<Word<DType>>();
  const int64_t from = SizeOf(std::exchange(meta.dtype, dtype));
  const int64_t to = SizeOf(dtype);
  if (from == to) return;
  Require(
      !meta.shape.empty() && meta.strides.back() == 1,
      "viewing as a dtype of another size needs a last dimension of stride 1, but the strides are ",
      meta.strides);
  const auto rescale = [&](int64_t& count) {
    Require(CheckedMul(count, from) % to == 0,
            "the last size, the other strides and the offset must each span whole ", dtype,
            " elements, but ", count, " elements of ", from, " bytes do not");
    count = count * from / to;
  };
  rescale(meta.shape.back());
  rescale(view.offset);
  std::for_each(meta.strides.begin(), meta.strides.end() - 1, rescale);
}

}  // namespace

const OpExpr kReshapeView{
    .name = "reshape",
    .view =
        [](ViewGeometry& view, const Attrs& attrs) {
          Dims shape = attrs.List();
          std::optional<Dims> strides = ReshapedStrides(view.meta.shape, view.meta.strides, shape);
          Require(strides.has_value(), "a tensor of shape ", view.meta.shape, " and strides ",
                  view.meta.strides, " cannot be viewed as ", shape,
                  ". Use reshape(), which may copy");
          view.meta.shape = std::move(shape);
          view.meta.strides = std::move(*strides);
        },
    .grad = ReshapeGrad,
};

const OpExpr kSqueezeView{
    .name = "squeeze",
    .view =
        [](ViewGeometry& view, const Attrs& attrs) {
          for (int64_t dim = view.meta.shape.ssize() - 1; dim >= 0; --dim) {
            if (Contains(attrs.As<DimMask>(), dim) && view.meta.shape[dim] == 1)
              RemoveDim(view.meta, dim);
          }
        },
    .grad = ReshapeGrad,
};

const OpExpr kUnsqueezeView{
    .name = "unsqueeze",
    .view =
        [](ViewGeometry& view, const Attrs& attrs) {
          TensorMeta& meta = view.meta;
          const int64_t dim = attrs.As<DimAttrs>().dim;
          meta.strides.insert_at(
              dim, dim < meta.shape.ssize() ? meta.shape[dim] * meta.strides[dim] : 1);
          meta.shape.insert_at(dim, 1);
        },
    .grad = ReshapeGrad,
};

const OpExpr kPermuteView{
    .name = "permute",
    .view =
        [](ViewGeometry& view, const Attrs& attrs) {
          const TensorMeta before = view.meta;
          for (size_t dim = 0; const int64_t source : attrs.List()) {
            view.meta.shape[dim] = before.shape[source];
            view.meta.strides[dim++] = before.strides[source];
          }
        },
    .grad =
        [](GradContext& context) {
          const Dims order = context.attrs().List();
          Dims inverse = order;
          for (int64_t dim = 0; dim < order.ssize(); ++dim) inverse[order[dim]] = dim;
          context.Set(0, Permute(context.grad(), inverse));
        },
};

const OpExpr kExpandView{
    .name = "expand",
    .view =
        [](ViewGeometry& view, const Attrs& attrs) {
          TensorMeta& meta = view.meta;
          const Dims shape = attrs.List();
          Require(IsBroadcastableTo(meta.shape, shape), "the shape ", meta.shape,
                  " cannot be expanded to ", shape);
          Dims strides = BroadcastStrides(meta.shape, meta.strides, shape);
          // A new dimension of size 1 gets the stride that unsqueeze would give it.
          for (int64_t dim = shape.ssize() - meta.shape.ssize() - 1; dim >= 0; --dim) {
            if (shape[dim] == 1 && !meta.shape.empty())
              strides[dim] = shape[dim + 1] * strides[dim + 1];
          }
          meta.shape = shape;
          meta.strides = strides;
        },
    .grad = [](GradContext& context) { context.Set(0, context.grad()); },
};

const OpExpr kSliceView{
    .name = "slice",
    .view =
        [](ViewGeometry& view, const Attrs& attrs) {
          const auto slice = attrs.As<SliceAttrs>();
          int64_t& stride = view.meta.strides[slice.dim];
          view.offset += slice.start * stride;
          view.meta.shape[slice.dim] = slice.length;
          // A step so large that this overflows selects one element at most.
          int64_t scaled = 0;
          if (!__builtin_mul_overflow(stride, slice.step, &scaled)) stride = scaled;
        },
    .grad = ScatterGrad,
};

const OpExpr kSelectView{
    .name = "select",
    .view =
        [](ViewGeometry& view, const Attrs& attrs) {
          const auto slice = attrs.As<SliceAttrs>();
          view.offset += slice.start * view.meta.strides[slice.dim];
          RemoveDim(view.meta, slice.dim);
        },
    .grad = ScatterGrad,
};

// One op for all the pieces, so that the gradient is one join and not a full-size tensor for each.
const OpExpr kSplitView{
    .name = "split",
    .parts =
        [](const TensorMeta&, const Attrs& attrs) {
          std::vector<ViewPart> parts;
          for (int64_t start = 0; const int64_t size : attrs.List()) {
            parts.push_back(
                {&kSliceView, Attrs(SliceAttrs{attrs.As<DimAttrs>().dim, start, size})});
            start += size;
          }
          return parts;
        },
    .grad =
        [](GradContext& context) {
          const Attrs& attrs = context.attrs();
          context.Set(0, Cat(GradsOfParts(context, attrs.List().size()), attrs.As<DimAttrs>().dim));
        },
};

const OpExpr kUnbindView{
    .name = "unbind",
    .parts =
        [](const TensorMeta& input, const Attrs& attrs) {
          const int64_t dim = attrs.As<DimAttrs>().dim;
          std::vector<ViewPart> parts;
          parts.reserve(input.shape[dim]);
          for (int64_t i = 0; i < input.shape[dim]; ++i) {
            parts.push_back({&kSelectView, Attrs(SliceAttrs{dim, i})});
          }
          return parts;
        },
    .grad =
        [](GradContext& context) {
          const int64_t dim = context.attrs().As<DimAttrs>().dim;
          context.Set(0, Stack(GradsOfParts(context, context.input_meta(0).shape[dim]), dim));
        },
};

const OpExpr kDiagonalView{
    .name = "diagonal",
    .view =
        [](ViewGeometry& view, const Attrs& attrs) {
          TensorMeta& meta = view.meta;
          const auto [given_offset, dim1, dim2] = attrs.As<DiagonalAttrs>();
          const int64_t offset = std::clamp(given_offset, -meta.shape[dim1], meta.shape[dim2]);
          const int64_t row = std::max<int64_t>(-offset, 0);
          const int64_t column = std::max<int64_t>(offset, 0);
          const int64_t length = std::min(meta.shape[dim1] - row, meta.shape[dim2] - column);
          if (length > 0) view.offset += row * meta.strides[dim1] + column * meta.strides[dim2];
          meta.shape.push_back(length);
          meta.strides.push_back(meta.strides[dim1] + meta.strides[dim2]);
          RemoveDim(meta, std::max(dim1, dim2));
          RemoveDim(meta, std::min(dim1, dim2));
        },
    .grad = ScatterGrad,
};

const OpExpr kUnfoldView{
    .name = "unfold",
    .view =
        [](ViewGeometry& view, const Attrs& attrs) {
          TensorMeta& meta = view.meta;
          const auto [dim, size, step] = attrs.As<UnfoldAttrs>();
          const int64_t stride = meta.shape.empty() ? 1 : meta.strides[dim];
          if (!meta.shape.empty()) {
            meta.shape[dim] = (meta.shape[dim] - size) / step + 1;
            meta.strides[dim] = CheckedMul(stride, step);
          }
          meta.shape.push_back(size);
          meta.strides.push_back(stride);
        },
    .grad = UnfoldGrad,
};

const OpExpr kAsStridedView{
    .name = "as_strided",
    .view =
        [](ViewGeometry& view, const Attrs& attrs) {
          view.meta.shape = attrs.List(0);
          view.meta.strides = attrs.List(1);
          view.offset += attrs.As<AsStridedAttrs>().relative_offset;
        },
    .grad = AsStridedGrad,
};

const OpExpr kDTypeView{.name = "view_dtype", .view = ViewAsDType};

}  // namespace oneflow::ops
