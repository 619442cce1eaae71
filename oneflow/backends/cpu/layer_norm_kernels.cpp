#include <algorithm>
#include <vector>

#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/backends/cpu/staging.h"
#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::cpu {
namespace {

// How many rows add up their share of a parameter's gradient before it moves to a double.
constexpr int64_t kRowsPerFlush = 64;

int64_t RowLength(const KernelCall& call) {
  const Dims& shape = call.out[0].shape;
  return Product({shape.end() - call.attrs.As<LayerNormAttrs>().num_dims, shape.end()});
}

template <class T>
std::array<Staged, 3> StageInputs(const KernelCall& call) {
  std::array<Staged, 3> staged;
  for (size_t i = 0; i < staged.size(); ++i)
    staged[i] = Staged::Input(call.stream, call.in[i], kDTypeOf<T>);
  return staged;
}

template <class T>
void Forward(const KernelCall& call) {
  const auto [x, weight, bias] = StageInputs<T>(call);
  const Staged out = Staged::Output(call.stream, call.out[0], kDTypeOf<T>);
  const int64_t length = RowLength(call);
  const double eps = call.attrs.As<LayerNormAttrs>().eps;
  ParallelFor(call.out[0].numel() / length, GrainFor(2 * length), [&](int64_t begin, int64_t end) {
    for (int64_t at = begin * length; at < end * length; at += length) {
      ActiveLayerNormLoops().Of<T>().forward(out.as<T>() + at, x.template as<T>() + at,
                                             weight.template as<T>(), bias.template as<T>(), length,
                                             eps);
    }
  });
  out.Commit();
}

template <class T>
void Backward(const KernelCall& call) {
  const auto [grad, x, weight] = StageInputs<T>(call);
  const Staged out = Staged::Output(call.stream, call.out[0], kDTypeOf<T>);
  const int64_t length = RowLength(call);
  const int64_t rows = call.out[0].numel() / length;
  const double eps = call.attrs.As<LayerNormAttrs>().eps;
  const int64_t parts = std::clamp<int64_t>(rows / GrainFor(4 * length), 1, AvailableThreads());
  // For each part, the weight's gradient and then the bias's.
  std::vector<double> totals(parts * 2 * length);
  ParallelFor(parts, 1, [&](int64_t first_part, int64_t end_part) {
    std::vector<T> recent(2 * length);
    const int64_t end = rows * end_part / parts;
    for (int64_t row = rows * first_part / parts; row < end; ++row) {
      const int64_t at = row * length;
      ActiveLayerNormLoops().Of<T>().backward(
          out.as<T>() + at, recent.data(), recent.data() + length, grad.template as<T>() + at,
          x.template as<T>() + at, weight.template as<T>(), length, eps);
      if ((row + 1) % kRowsPerFlush != 0 && row + 1 != end) continue;
      for (int64_t i = 0; i < 2 * length; ++i)
        totals[first_part * 2 * length + i] += std::exchange(recent[i], 0);
    }
  });
  for (int64_t i = 0; i < 2 * length; ++i) {
    for (int64_t part = 1; part < parts; ++part) totals[i] += totals[part * 2 * length + i];
    call.out[1 + i / length].as<T>()[i % length] = static_cast<T>(totals[i]);
  }
  out.Commit();
}

const CpuKernel kLayerNorm(
    "layer_norm",
    [](const KernelCall& call) {
      VisitFloatType(call.out[0].dtype, [&]<class T>(T) { Forward<T>(call); });
    },
    PackedUse::kReads);
const CpuKernel kLayerNormBackward(
    "layer_norm_backward",
    [](const KernelCall& call) {
      VisitFloatType(call.out[0].dtype, [&]<class T>(T) { Backward<T>(call); });
    },
    PackedUse::kReads);

}  // namespace
}  // namespace oneflow::cpu
