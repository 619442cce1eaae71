#include "oneflow/ops/result_layout.h"

#include <algorithm>

namespace oneflow::ops {
namespace {

// Positive if dimension `a` belongs outside `b`, negative if inside, 0 if no input tells.
int CompareNesting(const Dims& shape, std::span<const Dims> all_strides, int64_t a, int64_t b) {
  for (const Dims& strides : all_strides) {
    if (strides[a] == 0 || strides[b] == 0) continue;
    if (strides[a] != strides[b]) return strides[a] > strides[b] ? 1 : -1;
    if (shape[a] > shape[b]) return 1;
  }
  return 0;
}

}  // namespace

Dims ResultStrides(const Dims& shape, TensorSpan inputs) {
  const auto all_fill_result = [&](const auto& has_layout) {
    return std::ranges::all_of(inputs, [&](const Tensor& input) {
      return !input || (input.shape() == shape && has_layout(input));
    });
  };
  if (shape.size() <= 1 || all_fill_result([](const Tensor& t) { return t.is_contiguous(); })) {
    return ContiguousStrides(shape);
  }
  CheckedNumel(shape);
  if (all_fill_result([&](const Tensor& t) {
        return IsContiguous(shape, t.strides(), MemoryFormat::kChannelsLast);
      })) {
    return StridesFor(shape, MemoryFormat::kChannelsLast);
  }

  SmallVector<Dims, 4> all_strides;
  for (const Tensor& input : inputs) {
    if (input) all_strides.push_back(BroadcastStrides(input.shape(), input.strides(), shape));
  }
  // An insertion sort, since the order is only partial: undecided pairs are stepped over.
  Dims order;
  for (int64_t dim = shape.ssize() - 1; dim >= 0; --dim) {
    order.push_back(dim);
    size_t at = order.size() - 1;
    for (size_t other = at; other-- > 0;) {
      const int nesting = CompareNesting(shape, all_strides, order[other], order[at]);
      if (nesting < 0) break;
      if (nesting > 0) std::swap(order[other], order[std::exchange(at, other)]);
    }
  }
  return StridesInOrder(shape, order);
}

}  // namespace oneflow::ops
