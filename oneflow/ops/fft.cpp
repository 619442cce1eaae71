#include <cmath>

#include "oneflow/dispatch/numeric_attrs.h"
#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/autocast.h"
#include "oneflow/ops/complex.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/fft.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

using MaybeDims = std::optional<Dims>;
using Scaling = std::optional<std::string_view>;

// The transform's adjoint is the one in the other direction.
const OpExpr kFft{
    .name = "fft",
    .infer =
        [](InferContext& context) {
          const Tensor& pairs = context.inputs[0];
          Require(pairs.rank() >= 2 && pairs.size(-1) == 2 && IsFloating(pairs.dtype()) &&
                      !IsHalf(pairs.dtype()),
                  "expected rows of float32 or float64 pairs, but got ", pairs.dtype());
          context.Output(pairs.shape(), pairs.dtype());
        },
    .grad =
        [](GradContext& context) {
          const bool inverse = context.attrs().As<FftAttrs>().inverse;
          context.Set(0, Apply(context.op(), {context.grad()}, Attrs(FftAttrs{!inverse})));
        },
};

// Where one side is real, the other holds only half of the last transformed dimension.
struct Kind {
  bool inverse;
  bool from_real;
  bool to_real;
};
constexpr Kind kForward{false, false, false};
constexpr Kind kInverse{true, false, false};
constexpr Kind kFromReal{false, true, false};
constexpr Kind kFromRealInverse{true, true, false};
constexpr Kind kToReal{false, false, true};
constexpr Kind kToRealInverse{true, false, true};

MaybeDims OneSize(std::optional<int64_t> n) {
  Require(n.value_or(1) >= 1, "expected at least one point, but got ", n.value_or(1));
  return n ? MaybeDims(Dims{*n}) : std::nullopt;
}

Tensor Resized(const Tensor& pairs, int64_t dim, int64_t size) {
  if (size <= pairs.size(dim)) return Narrow(pairs, dim, 0, size);
  Dims missing = pairs.shape();
  missing[dim] = size - pairs.size(dim);
  return Cat({pairs, NewZeros(pairs, missing)}, dim);
}

Tensor Along(const Tensor& pairs, int64_t dim, bool inverse) {
  const Tensor rows = Apply(kFft, {Transpose(pairs, dim, -2)}, Attrs(FftAttrs{inverse}));
  return Transpose(rows, dim, -2);
}

// Counting each term that has a mirror image twice gives the real part that the images would.
Tensor RealFromHalf(const Tensor& half, int64_t dim, int64_t size, bool inverse) {
  const Tensor places = PositionsAlong(half, dim);
  const Tensor weights = Add(LogicalAnd(Gt(places, 0), Lt(Mul(places, 2), size)), 1);
  return Select(Along(Resized(Mul(half, weights), dim, size), dim, inverse), -1, 0);
}

double ScaleOf(Scaling norm, bool inverse, double points) {
  const std::string_view mode = norm.value_or("backward");
  if (mode == "ortho") return 1 / std::sqrt(points);
  Require(mode == "backward" || mode == "forward",
          "norm must be 'backward', 'forward' or 'ortho', but got '", mode, "'");
  return (mode == "backward") == inverse ? 1 / points : 1;
}

Dims TransformedDims(const Tensor& input, const MaybeDims& sizes, const MaybeDims& given) {
  Dims dims = given.value_or(Dims{});
  const int64_t count = sizes ? sizes->ssize() : given ? given->ssize() : input.rank();
  Require<kIndexError>(!given || given->empty() || input.rank() > 0,
                       "a 0-dim tensor has no dimension to transform");
  Require(count <= input.rank() && (!given || count == given->ssize()), "the sizes ",
          sizes.value_or(Dims{}), " and dimensions ", dims, " do not fit the shape ",
          input.shape());
  for (int64_t back = count; !given && back > 0; --back) dims.push_back(-back);
  ToDimMask(dims, input.rank());
  for (int64_t& dim : dims) dim = WrapDim(dim, input.rank());
  return dims;
}

Tensor Transform(Kind kind, const Tensor& input, const MaybeDims& s, const MaybeDims& dim,
                 Scaling norm) {
  const Dims dims = TransformedDims(input, s, dim);
  const bool has_half = kind.from_real || kind.to_real;
  Require(!has_half || !dims.empty(), "expected at least one dimension to transform");
  Require<kTypeError>(!kind.from_real || !IsComplex(input.dtype()),
                      "expected a real tensor, but got ", input.dtype());
  const Tensor signal = Autocast(ToInexact(input), AutocastPolicy::kFloat32);
  Require<kNotImplementedError>(!IsHalf(signal.dtype()), "not defined for ", signal.dtype(),
                                " tensors");
  Tensor values = PairsOf(signal);
  Dims sizes;
  double points = 1;
  for (size_t i = 0; i < dims.size(); ++i) {
    const bool is_half = kind.to_real && i + 1 == dims.size();
    const int64_t own = is_half ? 2 * (input.size(dims[i]) - 1) : input.size(dims[i]);
    const int64_t size = s && (*s)[i] != -1 ? (*s)[i] : own;
    Require(size >= 1, "expected at least one point, but got ", size);
    values = Resized(values, dims[i], is_half ? size / 2 + 1 : size);
    sizes.push_back(size);
    points *= static_cast<double>(size);
  }
  const double scale = ScaleOf(norm, kind.inverse, points);
  if (kind.from_real)
    values = Narrow(Along(values, dims.back(), kind.inverse), dims.back(), 0, sizes.back() / 2 + 1);
  for (size_t i = dims.size() - (has_half ? 1 : 0); i-- > 0;)
    values = Along(values, dims[i], kind.inverse);
  if (kind.to_real) values = RealFromHalf(values, dims.back(), sizes.back(), kind.inverse);
  if (scale != 1) values = Mul(values, scale);
  values = dims.empty() ? Clone(values) : Contiguous(values);
  return kind.to_real ? values : FromPairs(values);
}

Tensor Frequencies(const Tensor& steps, int64_t n, double d, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(DefaultDType());
  Require(IsInexact(dtype), "expected a floating-point dtype, but got ", dtype);
  return Cast(Div(steps, static_cast<double>(n) * d), dtype);
}

Tensor Shifted(const Tensor& input, const MaybeDims& dim, int64_t direction) {
  const Dims dims = dim ? *dim : TransformedDims(input, {}, {});
  Dims shifts;
  for (const int64_t d : dims) shifts.push_back(direction * (input.size(d) / 2));
  return input.rank() == 0 ? Clone(input) : Roll(input, shifts, dims);
}

}  // namespace

Tensor FftFft(const Tensor& input, std::optional<int64_t> n, int64_t dim, Scaling norm) {
  return Transform(kForward, input, OneSize(n), Dims{dim}, norm);
}
Tensor FftFft2(const Tensor& input, const MaybeDims& s, const Dims& dim, Scaling norm) {
  return Transform(kForward, input, s, dim, norm);
}
Tensor FftFftn(const Tensor& input, const MaybeDims& s, const MaybeDims& dim, Scaling norm) {
  return Transform(kForward, input, s, dim, norm);
}

Tensor FftIfft(const Tensor& input, std::optional<int64_t> n, int64_t dim, Scaling norm) {
  return Transform(kInverse, input, OneSize(n), Dims{dim}, norm);
}
Tensor FftIfft2(const Tensor& input, const MaybeDims& s, const Dims& dim, Scaling norm) {
  return Transform(kInverse, input, s, dim, norm);
}
Tensor FftIfftn(const Tensor& input, const MaybeDims& s, const MaybeDims& dim, Scaling norm) {
  return Transform(kInverse, input, s, dim, norm);
}

Tensor FftRfft(const Tensor& input, std::optional<int64_t> n, int64_t dim, Scaling norm) {
  return Transform(kFromReal, input, OneSize(n), Dims{dim}, norm);
}
Tensor FftRfft2(const Tensor& input, const MaybeDims& s, const Dims& dim, Scaling norm) {
  return Transform(kFromReal, input, s, dim, norm);
}
Tensor FftRfftn(const Tensor& input, const MaybeDims& s, const MaybeDims& dim, Scaling norm) {
  return Transform(kFromReal, input, s, dim, norm);
}

Tensor FftIrfft(const Tensor& input, std::optional<int64_t> n, int64_t dim, Scaling norm) {
  return Transform(kToRealInverse, input, OneSize(n), Dims{dim}, norm);
}
Tensor FftIrfft2(const Tensor& input, const MaybeDims& s, const Dims& dim, Scaling norm) {
  return Transform(kToRealInverse, input, s, dim, norm);
}
Tensor FftIrfftn(const Tensor& input, const MaybeDims& s, const MaybeDims& dim, Scaling norm) {
  return Transform(kToRealInverse, input, s, dim, norm);
}

Tensor FftHfft(const Tensor& input, std::optional<int64_t> n, int64_t dim, Scaling norm) {
  return Transform(kToReal, input, OneSize(n), Dims{dim}, norm);
}
Tensor FftHfft2(const Tensor& input, const MaybeDims& s, const Dims& dim, Scaling norm) {
  return Transform(kToReal, input, s, dim, norm);
}
Tensor FftHfftn(const Tensor& input, const MaybeDims& s, const MaybeDims& dim, Scaling norm) {
  return Transform(kToReal, input, s, dim, norm);
}

Tensor FftIhfft(const Tensor& input, std::optional<int64_t> n, int64_t dim, Scaling norm) {
  return Transform(kFromRealInverse, input, OneSize(n), Dims{dim}, norm);
}
Tensor FftIhfft2(const Tensor& input, const MaybeDims& s, const Dims& dim, Scaling norm) {
  return Transform(kFromRealInverse, input, s, dim, norm);
}
Tensor FftIhfftn(const Tensor& input, const MaybeDims& s, const MaybeDims& dim, Scaling norm) {
  return Transform(kFromRealInverse, input, s, dim, norm);
}

Tensor FftFftfreq(int64_t n, double d, const TensorOptions& options) {
  const Tensor steps = ArangeTo(n, {DType::kFloat64, options.device});
  return Frequencies(Where(Lt(Mul(steps, 2), n), steps, Sub(steps, n)), n, d, options);
}

Tensor FftRfftfreq(int64_t n, double d, const TensorOptions& options) {
  Require(n >= 0, "the length cannot be negative, but got ", n);
  return Frequencies(ArangeTo(n / 2 + 1, {DType::kFloat64, options.device}), n, d, options);
}

Tensor FftFftshift(const Tensor& input, const MaybeDims& dim) { return Shifted(input, dim, 1); }
Tensor FftIfftshift(const Tensor& input, const MaybeDims& dim) { return Shifted(input, dim, -1); }

}  // namespace oneflow::ops
