#include "oneflow/backends/cuda/axes.h"

#include <algorithm>

namespace oneflow::cuda {

Axes::Axes(const Dims& shape, std::span<const TensorArg* const> operands, Order order)
    : count(Product(shape)) {
  for (const TensorArg* operand : operands) bases.push_back(operand->data);
  for (int64_t back = 1; back <= shape.ssize(); ++back) {
    Axis axis{shape[shape.size() - back]};
    if (axis.size == 1) continue;
    for (const TensorArg* operand : operands) {
      const int64_t dim = operand->rank() - back;
      axis.strides.push_back(
          dim < 0 || operand->shape[dim] == 1 ? 0 : operand->strides[dim] * SizeOf(operand->dtype));
    }
    size_t place = axes.size();
    while (order == Order::kFirstOperand && place > 0 && axis.strides[0] != 0 &&
           axes[place - 1].strides[0] > axis.strides[0])
      --place;
    axes.insert_at(place, std::move(axis));
  }
  for (size_t outer = axes.size(); outer-- > 1;) {
    Axis& inner = axes[outer - 1];
    const auto follows = [&](int64_t step, int64_t next) { return step * inner.size == next; };
    if (!std::ranges::equal(inner.strides, axes[outer].strides, follows)) continue;
    inner.size *= axes[outer].size;
    axes.erase_at(outer);
  }
}

bool Axes::IsFlat(size_t operand, DType dtype) const {
  return axes.empty() || (axes.size() == 1 && axes[0].strides[operand] == SizeOf(dtype));
}

bool Axes::IsUniform(size_t operand) const {
  return std::ranges::all_of(axes, [&](const Axis& axis) { return axis.strides[operand] == 0; });
}

void Axes::ForEachPart(size_t max_rank, FunctionRef<void(const Axes&)> visit) const {
  if (count == 0) return;
  if (axes.size() <= max_rank && count <= INT32_MAX) return visit(*this);
  const Axis& outer = axes.back();
  const int64_t inner_count = count / outer.size;
  const int64_t step = axes.size() > max_rank ? 1 : std::max<int64_t>(1, INT32_MAX / inner_count);
  for (int64_t first = 0; first < outer.size; first += step) {
    Axes part = *this;
    part.axes.back().size = std::min(step, outer.size - first);
    part.count = inner_count * part.axes.back().size;
    if (part.axes.back().size == 1) part.axes.pop_back();
    for (size_t k = 0; k < bases.size(); ++k) part.bases[k] += first * outer.strides[k];
    part.ForEachPart(max_rank, visit);
  }
}

}  // namespace oneflow::cuda
