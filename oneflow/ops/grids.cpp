#include <algorithm>
#include <numbers>

#include "oneflow/base/host.h"
#include "oneflow/ops/along.api.h"
#include "oneflow/ops/arrange.api.h"
#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/grids.api.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/scan.api.h"
#include "oneflow/ops/special.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

// Row i has the numbers from `starts[i]` up to `stops[i]`, `total` in all. Gives each one's row,
// and the number.
std::array<Tensor, 2> Ranges(const Tensor& starts, const Tensor& stops, int64_t total) {
  const Tensor lengths = Sub(stops, starts);
  const Tensor rows = RepeatPositions(lengths, total);
  return {rows, Add(Iota(total, rows), IndexSelect(Sub(stops, Cumsum(lengths, 0)), 0, rows))};
}

// The elements on one side of the border that lies before column `i + shift` of each row i.
Tensor TriangleIndices(int64_t rows, int64_t columns, int64_t offset, bool lower,
                       const TensorOptions& options) {
  Require(rows >= 0 && columns >= 0, "the sizes cannot be negative, but got ", rows, " and ",
          columns);
  const int64_t all = CheckedMul(rows, columns);
  const int64_t shift =
      lower ? std::clamp(offset, -rows - 1, columns - 1) + 1 : std::clamp(offset, -rows, columns);
  const Tensor border =
      Clamp(Add(ArangeTo(rows, {DType::kInt64, options.device}), shift), 0, columns);
  // The border stays at the first column, then slopes, then stays at the last.
  const int64_t remaining = rows + std::min<int64_t>(shift, 0);
  const int64_t start = std::max<int64_t>(shift, 0);
  const int64_t sloping = std::min(remaining, columns - start);
  const int64_t before =
      sloping * start + sloping * (sloping - 1) / 2 + (remaining - sloping) * columns;
  const auto found = lower ? Ranges(ZerosLike(border), border, before)
                           : Ranges(border, FullLike(border, columns), all - before);
  return Cast(Stack(found), options.dtype.value_or(DType::kInt64));
}

// `shape` gets positions from -1 to 1, in float64.
Tensor Window(int64_t length, bool periodic, const TensorOptions& options,
              FunctionRef<Tensor(const Tensor&)> shape) {
  const DType dtype = options.dtype.value_or(DefaultDType());
  Require(length >= 0, "the length cannot be negative, but got ", length);
  Require(IsFloating(dtype), "expected a floating-point dtype, but got ", dtype);
  if (length <= 1) return Ones({length}, options);
  const auto span = static_cast<double>(periodic ? length : length - 1);
  const Tensor steps = ArangeTo(length, {DType::kFloat64, options.device});
  return Cast(shape(Sub(Div(Mul(steps, 2), span), 1)), dtype);
}

Tensor Harmonic(const Tensor& x, int order, double weight) {
  return Mul(Cos(Mul(x, order * std::numbers::pi)), weight);
}

}  // namespace

std::vector<Tensor> Meshgrid(TensorSpan tensors, std::optional<std::string_view> indexing) {
  Require(!tensors.empty(), "expected at least one tensor");
  Require(!indexing || indexing == "ij" || indexing == "xy",
          "indexing must be 'ij' or 'xy', but got '", indexing.value_or(""), "'");
  const bool swapped = indexing == "xy" && tensors.size() > 1;
  TensorList lines;
  for (size_t i = 0; i < tensors.size(); ++i) {
    Require(tensors[i].rank() <= 1, "expected vectors, but got the shape ", tensors[i].shape());
    RequireOneDType(tensors[0], tensors[i]);
    Require(tensors[i].device() == tensors[0].device(), "expected all tensors on one device");
    Dims shape(tensors.size(), 1);
    shape[swapped && i < 2 ? 1 - i : i] = tensors[i].numel();
    lines.push_back(View(tensors[i], shape));
  }
  return BroadcastTensors(lines);
}

Tensor CartesianProd(TensorSpan tensors) {
  for (const Tensor& tensor : tensors)
    Require(tensor.rank() == 1, "expected vectors, but got the shape ", tensor.shape());
  return tensors.size() == 1 ? tensors[0] : Flatten(Stack(Meshgrid(tensors), -1), 0, -2);
}

// Each step extends every choice so far by each position that still leaves room for the rest.
Tensor Combinations(const Tensor& input, int64_t r, bool with_replacement) {
  Require(input.rank() == 1 && r >= 0, "expected a vector and r >= 0, but got the shape ",
          input.shape(), " and ", r);
  if (r == 0) return NewEmpty(input, {0});
  const int64_t options = with_replacement ? input.size(0) : input.size(0) - r + 1;
  if (options <= 0) return Clone(View(Narrow(input, 0, 0, 0), {0, r}));
  if (options == 1) return Clone(Expand(input, {1, r}), MemoryFormat::kContiguous);
  // Of the binomial coefficient's two products, the shorter ends or overflows within 64 steps.
  int64_t count = 1;
  for (int64_t k = 1; k <= std::min(r, options - 1); ++k)
    count = CheckedMul(count, CheckedAdd(std::max(r, options - 1), k)) / k;
  const Tensor positions = NewEmpty(input, {count, r}, {DType::kInt64});
  Tensor choices = Unsqueeze(Iota(options, input), 1);
  for (int64_t k = 1; k < r; ++k) {
    Host().check_signals();
    const Tensor last = Select(choices, 1, -1);
    const auto [rows, next] =
        Ranges(last, FullLike(last, options), last.numel() * (options + k) / (k + 1));
    choices = Cat({IndexSelect(choices, 0, rows), Unsqueeze(next, 1)}, 1);
  }
  Add(choices, Iota(r, input), with_replacement ? 0 : 1, Dest::Out(positions));
  return View(IndexSelect(input, 0, Flatten(positions)), {count, r});
}

Tensor TrilIndices(int64_t row, int64_t col, int64_t offset, const TensorOptions& options) {
  return TriangleIndices(row, col, offset, /*lower=*/true, options);
}

Tensor TriuIndices(int64_t row, int64_t col, int64_t offset, const TensorOptions& options) {
  return TriangleIndices(row, col, offset, /*lower=*/false, options);
}

Tensor Logspace(const Scalar& start, const Scalar& end, int64_t steps, double base,
                const TensorOptions& options) {
  return Cast(Pow(base, Linspace(start, end, steps, {DType::kFloat64, options.device})),
              options.dtype.value_or(DefaultDType()));
}

Tensor Vander(const Tensor& x, std::optional<int64_t> n, bool increasing) {
  Require(x.rank() == 1 && n.value_or(0) >= 0, "expected a vector and N >= 0, but got the shape ",
          x.shape(), " and ", n.value_or(0));
  const Tensor is_first = Eq(Iota(n.value_or(x.size(0)), x), 0);
  const Tensor powers = Cumprod(Where(is_first, true, Unsqueeze(x, 1)), 1);
  return increasing ? powers : Flip(powers, {1});
}

Tensor HammingWindow(int64_t window_length, bool periodic, double alpha, double beta,
                     const TensorOptions& options) {
  return Window(window_length, periodic, options,
                [&](const Tensor& x) { return Add(Harmonic(x, 1, beta), alpha); });
}

Tensor HannWindow(int64_t window_length, bool periodic, const TensorOptions& options) {
  return HammingWindow(window_length, periodic, 0.5, 0.5, options);
}

Tensor BlackmanWindow(int64_t window_length, bool periodic, const TensorOptions& options) {
  return Window(window_length, periodic, options, [](const Tensor& x) {
    return Add(Add(Harmonic(x, 1, 0.5), Harmonic(x, 2, 0.08)), 0.42);
  });
}

Tensor BartlettWindow(int64_t window_length, bool periodic, const TensorOptions& options) {
  return Window(window_length, periodic, options, [](const Tensor& x) { return Sub(1, Abs(x)); });
}

Tensor KaiserWindow(int64_t window_length, bool periodic, double beta,
                    const TensorOptions& options) {
  return Window(window_length, periodic, options, [&](const Tensor& x) {
    return Div(I0(Mul(Sqrt(Sub(1, Square(x))), beta)), I0(NewFull(x, {}, beta)));
  });
}

}  // namespace oneflow::ops
