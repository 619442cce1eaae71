#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/autocast.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/resample.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

// One neighbour of each point. A neighbour outside the input has the position -1 or lower.
struct Tap {
  Tensor position;
  Tensor weight;  // Undefined stands for 1.
};

struct SampledAxis {
  double size;
  std::string_view padding;
  bool align_corners;

  Tensor ToPixels(const Tensor& coordinates) const {
    const Tensor shifted = Add(coordinates, 1);
    return align_corners ? Mul(shifted, (size - 1) / 2) : Sub(Mul(shifted, size / 2), 0.5);
  }

  // Moves positions into the input, unless the padding is zeros.
  Tensor Fold(Tensor x) const {
    if (padding == "zeros") return x;
    const double low = align_corners ? 0 : -0.5;
    const double span = align_corners ? size - 1 : size;
    if (padding == "reflection" && span > 0) {
      const Tensor phase = Remainder(Sub(x, low), 2 * span);
      x = Add(Where(Gt(phase, span), Sub(2 * span, phase), phase), low);
    }
    // The edges themselves pass no gradient.
    return Where(Gt(x, 0), Where(Lt(x, size - 1), x, size - 1), 0);
  }

  Tap At(const Tensor& whole, Tensor weight) const {
    const Tensor x = Detach(whole);
    const Tensor inside = LogicalAnd(Ge(x, 0), Le(x, size - 1));
    // A point at infinity has no neighbours, and NaN for weights.
    if (weight) weight = Where(inside, weight, 0);
    return {Cast(Where(inside, x, -1), DType::kInt64), weight};
  }

  std::vector<Tap> Taps(const Tensor& coordinates, std::string_view mode) const {
    const Tensor pixels = ToPixels(coordinates);
    if (mode == "nearest") return {At(Round(Fold(pixels)), {})};
    const Tensor x = mode == "bilinear" ? Fold(pixels) : pixels;
    const Tensor left = Floor(Detach(x));
    const Tensor t = Sub(x, left);
    const Tensor u = Sub(1, t);
    if (mode == "bilinear") return {At(left, u), At(Add(left, 1), t)};
    // Keys' cubic with slope -3/4, at the distances `d` and `1 + d`.
    const auto near = [](const Tensor& d) {
      return Add(Mul(Sub(Mul(d, 1.25), 2.25), Square(d)), 1);
    };
    const auto far = [](const Tensor& d, const Tensor& rest) {
      return Mul(Mul(d, Square(rest)), -0.75);
    };
    return {At(Fold(Sub(left, 1)), far(t, u)), At(Fold(left), near(t)),
            At(Fold(Add(left, 1)), near(u)), At(Fold(Add(left, 2)), far(u, t))};
  }
};

// Every pair of an outer and an inner neighbour.
std::vector<Tap> Combine(const std::vector<Tap>& outer, const std::vector<Tap>& inner,
                         int64_t inner_size) {
  std::vector<Tap> taps;
  for (const Tap& a : outer) {
    for (const Tap& b : inner) {
      const Tensor position = Where(Lt(b.position, 0), -1, Add(b.position, a.position, inner_size));
      taps.push_back({position, a.weight ? Mul(a.weight, b.weight) : Tensor()});
    }
  }
  return taps;
}

}  // namespace

Tensor GridSample(const Tensor& input, const Tensor& grid, std::string_view mode,
                  std::string_view padding_mode, bool align_corners) {
  Require<kValueError>(mode == "bilinear" || mode == "nearest" || mode == "bicubic",
                       "mode must be 'bilinear', 'nearest' or 'bicubic', but got '", mode, "'");
  Require<kValueError>(
      padding_mode == "zeros" || padding_mode == "border" || padding_mode == "reflection",
      "padding_mode must be 'zeros', 'border' or 'reflection', but got '", padding_mode, "'");
  const int64_t dims = input.rank() - 2;
  Require((dims == 2 || dims == 3) && grid.rank() == input.rank() && grid.size(-1) == dims &&
              grid.size(0) == input.size(0),
          "expected [N, C, H, W] with a grid [N, H, W, 2], or [N, C, D, H, W] with a grid "
          "[N, D, H, W, 3], but got ",
          input.shape(), " and ", grid.shape());
  Require(dims == 2 || mode != "bicubic", "mode 'bicubic' samples images only");
  const DType dtype = Autocast(input, AutocastPolicy::kFloat32).dtype();
  Require(IsFloating(dtype) && dtype == Autocast(grid, AutocastPolicy::kFloat32).dtype(),
          "the input and the grid must have one floating-point dtype, but got ", input.dtype(),
          " and ", grid.dtype());
  const Tensor points = Unsqueeze(Flatten(Cast(grid, ComputeType(dtype)), 1, -2), 1);
  std::vector<Tap> taps;
  for (int64_t i = 0; i < dims; ++i) {
    const int64_t size = input.size(2 + i);
    Require(size > 0, "cannot sample an input of shape ", input.shape());
    const SampledAxis axis{static_cast<double>(size), padding_mode, align_corners};
    std::vector<Tap> along = axis.Taps(Select(points, -1, dims - 1 - i), mode);
    taps = i == 0 ? std::move(along) : Combine(taps, along, size);
  }
  // What lies outside reads a zero that is put first.
  const Tensor values = Pad(Flatten(Cast(input, ComputeType(dtype)), 2), {1, 0});
  Dims shape{input.size(0), input.size(1), points.size(2)};
  Tensor sum;
  for (const Tap& tap : taps) {
    const Tensor read = Gather(values, 2, Expand(ClampMin(Add(tap.position, 1), 0), shape));
    if (!tap.weight) {
      sum = read;
    } else {
      sum = sum ? Addcmul(sum, read, tap.weight) : Mul(read, tap.weight);
    }
  }
  // The nearest value has a gradient of zeros for the grid, rather than none.
  if (mode == "nearest" && grid.requires_grad())
    sum = Where(NewOnes(sum, {}, {DType::kBool}), sum, Select(points, -1, 0));
  const Dims sizes(grid.shape().begin() + 1, grid.shape().end() - 1);
  return Contiguous(Unflatten(Cast(sum, dtype), 2, sizes));
}

Tensor AffineGrid(const Tensor& theta, const Dims& size, bool align_corners) {
  Require<kValueError>(IsFloating(theta.dtype()), "theta must be floating-point, but got ",
                       theta.dtype());
  const int64_t dims = size.ssize() - 2;
  Require<kNotImplementedError>(dims == 2 || dims == 3, "expected 4 or 5 sizes, but got ", size);
  Require<kValueError>(theta.rank() == 3 && theta.size(1) == dims && theta.size(2) == dims + 1,
                       "expected a theta of shape [N, ", dims, ", ", dims + 1, "], but got ",
                       theta.shape());
  Require<kValueError>(std::ranges::min(size) > 0, "the sizes must be positive, but got ", size);
  Require(theta.size(0) == size[0], "got ", theta.size(0), " maps for a batch of ", size[0]);
  const Tensor maps = Cast(theta, ComputeType(theta.dtype()));
  Dims column(dims + 2, 1);
  column[0] = size[0];
  column[dims + 1] = dims;
  Tensor grid = Reshape(Select(maps, 2, dims), column);
  for (int64_t i = 0; i < dims; ++i) {
    const int64_t count = size[2 + i];
    const double edge = align_corners && count > 1 ? 1 : 1 - 1 / static_cast<double>(count);
    Dims shape(dims + 1 - i, 1);
    shape[0] = count;
    const Tensor steps = View(Linspace(-edge, edge, count, TensorOptions::Like(maps)), shape);
    grid = Addcmul(grid, steps, Reshape(Select(maps, 2, dims - 1 - i), column));
  }
  return Contiguous(Cast(grid, theta.dtype()));
}

}  // namespace oneflow::ops
