#include <algorithm>
#include <cmath>

#include "oneflow/base/host.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/resample.api.h"
#include "oneflow/ops/result_layout.h"
#include "oneflow/ops/view.h"

// Every mode is separable: it resizes one dimension at a time, by a table made on the host.
namespace oneflow::ops {
namespace {

enum class Filter : uint8_t { kNearest, kNearestExact, kLinear, kCubic };

struct Axis {
  int64_t input;
  int64_t output;
  std::optional<double> scale;
  Filter filter;
  bool align_corners;
  bool antialias;

  // The distance between two outputs, in inputs.
  template <class T>
  T Step() const {
    if (align_corners) return output > 1 ? T(input - 1) / T(output - 1) : T{0};
    return scale ? static_cast<T>(1 / *scale) : T(input) / T(output);
  }
  template <class T>
  int64_t Within(T position, int64_t most) const {
    return std::min(static_cast<int64_t>(std::clamp<T>(position, 0, T(most))), most);
  }
};

// Output i is the sum over t of weights[t][i] * input[sources[t][i]].
class Table {
 public:
  Table(int64_t taps, int64_t outputs)
      : sources(Tensor::Allocate({{taps, outputs}, {outputs, 1}, DType::kInt64, {}})),
        weights(Tensor::Allocate({{taps, outputs}, {outputs, 1}, DType::kFloat64, {}})) {
    std::ranges::fill(AllWeights(), 0.0);
  }

  std::span<double> AllWeights() const {
    return {reinterpret_cast<double*>(weights.data()), static_cast<size_t>(weights.numel())};
  }
  double& Weight(int64_t tap, int64_t i) const { return AllWeights()[tap * weights.size(1) + i]; }
  // Taps past `last` repeat it with weight 0, so that no NaN leaks in from outside the window.
  void SetWindow(int64_t i, int64_t first, int64_t last) const {
    auto* const column = reinterpret_cast<int64_t*>(sources.data()) + i;
    for (int64_t tap = 0; tap < sources.size(0); ++tap)
      column[tap * sources.size(1)] = std::min(first + tap, last);
  }

  Tensor sources;
  Tensor weights;
};

// Keys' cubic has the slope `a` at distance 1.
template <class T>
T FilterAt(Filter filter, T distance, T a) {
  const T x = std::abs(distance);
  if (filter == Filter::kLinear) return std::max<T>(1 - x, 0);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : 0;
}

template <class T>
Table NearestTable(const Axis& axis) {
  Table table(1, axis.output);
  const double offset = axis.filter == Filter::kNearestExact ? 0.5 : 0;
  for (int64_t i = 0; i < axis.output; ++i) {
    const auto position = static_cast<float>((static_cast<double>(i) + offset) * axis.Step<T>());
    const int64_t source = axis.Within(position, axis.input - 1);
    table.SetWindow(i, source, source);
  }
  return table;
}

// Taps that fall outside the input count towards its edge.
template <class T>
Table PointTable(const Axis& axis) {
  const bool cubic = axis.filter == Filter::kCubic;
  const int64_t taps = cubic ? 4 : 2;
  Table table(taps, axis.output);
  const T step = axis.Step<T>();
  for (int64_t i = 0; i < axis.output; ++i) {
    T centre = axis.align_corners ? step * T(i) : std::fma(step, T(i) + T(0.5), T(-0.5));
    centre = std::clamp<T>(centre, cubic ? -1 : 0, T(axis.input));
    const T start = std::floor(centre) - T(cubic);
    const int64_t first = axis.Within(start, axis.input - 1);
    table.SetWindow(i, first, axis.Within(start + T(taps - 1), axis.input - 1));
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t slot = std::min(axis.Within(start + T(tap), axis.input - 1) - first, taps - 1);
      table.Weight(slot, i) += FilterAt<T>(axis.filter, start + T(tap) - centre, -0.75);
    }
  }
  return table;
}

// Shrinking widens the filter, and the taps that remain inside the input share all the weight.
template <class T>
Table AntialiasTable(const Axis& axis) {
  const T step = axis.Step<T>();
  const T widening = std::max<T>(step, 1);
  const T support = widening * (axis.filter == Filter::kCubic ? 2 : 1);
  Table table(axis.Within(std::ceil(2 * support) + 1, axis.input), axis.output);
  int64_t used = 1;
  for (int64_t i = 0; i < axis.output; ++i) {
    const T centre = step * (T(i) + T(0.5));
    const int64_t first = axis.Within(centre - support + T(0.5), axis.input - 1);
    const int64_t taps = std::clamp<int64_t>(
        axis.Within(centre + support + T(0.5), axis.input) - first, 1, table.sources.size(0));
    table.SetWindow(i, first, first + taps - 1);
    used = std::max(used, taps);
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const T distance = (T(first + tap) - centre + T(0.5)) / widening;
      total += table.Weight(tap, i) = FilterAt<T>(axis.filter, distance, -0.5);
    }
    for (int64_t tap = 0; total != 0 && tap < taps; ++tap) table.Weight(tap, i) /= total;
  }
  table.sources = Narrow(table.sources, 0, 0, used);
  table.weights = Narrow(table.weights, 0, 0, used);
  return table;
}

template <class T>
Table TableFor(const Axis& axis) {
  if (axis.filter < Filter::kLinear) return NearestTable<T>(axis);
  return axis.antialias ? AntialiasTable<T>(axis) : PointTable<T>(axis);
}

// Bytes are resized with 16-bit fixed-point weights, as image libraries do. Returns the number of
// fractional bits.
int ToFixedPoint(const Table& table) {
  const double largest = std::ranges::max(table.AllWeights());
  int bits = 0;
  while (bits < 22 && std::round(std::ldexp(largest, bits + 1)) < 32768) ++bits;
  for (double& weight : table.AllWeights())
    weight = std::ldexp(std::round(std::ldexp(weight, bits)), -bits);
  return bits;
}

Tensor WeightedSum(const Tensor& input, int64_t dim, const Table& table) {
  const Tensor sources = To(table.sources, {.device = input.device()});
  const Tensor weights = To(table.weights, TensorOptions::Like(input));
  Dims shape(input.rank() - dim, 1);
  shape[0] = sources.size(1);
  Tensor sum;
  for (int64_t tap = 0; tap < sources.size(0); ++tap) {
    Host().check_signals();
    const Tensor values = IndexSelect(input, dim, Select(sources, 0, tap));
    const Tensor weight = View(Select(weights, 0, tap), shape);
    sum = sum ? Addcmul(sum, values, weight) : Mul(values, weight);
  }
  return sum;
}

Tensor ResizeAxis(const Tensor& input, int64_t dim, const Axis& axis, DType dtype) {
  const bool nearest = axis.filter < Filter::kLinear;
  const bool bytes = dtype == DType::kUInt8 && !nearest;
  const Table table =
      bytes || dtype == DType::kFloat64 ? TableFor<double>(axis) : TableFor<float>(axis);
  if (nearest)
    return IndexSelect(input, dim, To(Flatten(table.sources), {.device = input.device()}));
  if (!bytes) return WeightedSum(Cast(input, ComputeType(dtype)), dim, table);
  // The sum must be exact, and float32 has 24 bits.
  const DType exact = ToFixedPoint(table) <= 15 ? DType::kFloat32 : DType::kFloat64;
  return Cast(Clamp(Add(WeightedSum(Cast(input, exact), dim, table), 0.5), 0, 255), dtype);
}

Filter ParseMode(std::string_view mode, const Tensor& input) {
  const int64_t dims = input.rank() - 2;
  Require<kNotImplementedError>(dims >= 1 && dims <= 3,
                                "expected an input of 3, 4 or 5 dimensions, but got the shape ",
                                input.shape());
  if (mode == "nearest") return Filter::kNearest;
  if (mode == "nearest-exact") return Filter::kNearestExact;
  if (mode == "bicubic" && dims == 2) return Filter::kCubic;
  constexpr std::string_view kLinearNames[] = {"linear", "bilinear", "trilinear"};
  Require<kNotImplementedError>(mode == kLinearNames[dims - 1], "there is no mode '", mode,
                                "' for an input of shape ", input.shape());
  return Filter::kLinear;
}

}  // namespace

Tensor Interpolate(const Tensor& input, const Dims& size, std::string_view mode,
                   std::optional<bool> align_corners, bool antialias, std::optional<double> scale_0,
                   std::optional<double> scale_1, std::optional<double> scale_2) {
  const Filter filter = ParseMode(mode, input);
  const int64_t dims = input.rank() - 2;
  const bool nearest = filter < Filter::kLinear;
  Require<kValueError>(size.ssize() == dims, "expected ", dims, " sizes for an input of shape ",
                       input.shape(), ", but got ", size);
  Require<kValueError>(!nearest || !align_corners, "mode '", mode, "' takes no align_corners");
  Require<kValueError>(!antialias || (!nearest && dims == 2),
                       "antialias needs mode 'bilinear' or 'bicubic', but got '", mode, "'");
  Require<kNotImplementedError>(
      IsFloating(input.dtype()) || (input.dtype() == DType::kUInt8 && (nearest || dims == 2)),
      "mode '", mode, "' is not defined for ", input.dtype(), " tensors");
  const std::array scales{scale_0, scale_1, scale_2};
  const MemoryFormat format = FormatOf(input);
  const bool channels_last = format != MemoryFormat::kContiguous;
  const Tensor start = channels_last ? Movedim(input, {1}, {-1}) : input;
  Tensor result = start;
  for (int64_t i = dims - 1; i >= 0; --i) {
    const Axis axis{input.size(2 + i), size[i], scales[i], filter, align_corners.value_or(false),
                    antialias};
    Require(axis.input > 0 && axis.output > 0 && input.size(1) > 0, "cannot resize the shape ",
            input.shape(), " to ", size);
    const double scale = axis.scale.value_or(1);
    Require(scale > 1e-12 && scale < 1e12, "a scale must be positive and finite, but got ", scale);
    const bool shifts = filter == Filter::kCubic && !antialias && scale != 1;
    if (axis.input == axis.output && !shifts) continue;
    result = ResizeAxis(result, i + (channels_last ? 1 : 2), axis, input.dtype());
  }
  if (result.is(start)) return Clone(input, format);
  result = Cast(result, input.dtype());
  return Contiguous(channels_last ? Movedim(result, {-1}, {1}) : result, format);
}

}  // namespace oneflow::ops
