#include "oneflow/distributed/reduction.h"

#include <array>

namespace oneflow::distributed {
namespace {

constexpr size_t kBlock = 256;

template <class T, class Step>
void CombineAs(std::span<const Communicator::Bytes> parts, T* to, bool average, Step step) {
  using Total = std::conditional_t<std::is_class_v<T>, float, T>;
  using Divisor = std::conditional_t<std::is_integral_v<T>, int64_t, Total>;
  const auto divisor = static_cast<Divisor>(parts.size());
  // A constant length lets the compiler vectorise.
  const auto block = [&](size_t start, auto length) {
    std::array<Total, kBlock> totals;
    const T* from = reinterpret_cast<const T*>(parts[0].data()) + start;
    for (size_t i = 0; i < length; ++i) totals[i] = CastElement<Total>(from[i]);
    for (const Communicator::Bytes& part : parts.subspan(1)) {
      from = reinterpret_cast<const T*>(part.data()) + start;
      for (size_t i = 0; i < length; ++i) totals[i] = step(totals[i], CastElement<Total>(from[i]));
    }
    if (average) {
      for (size_t i = 0; i < length; ++i) totals[i] = static_cast<Total>(totals[i] / divisor);
    }
    for (size_t i = 0; i < length; ++i) to[start + i] = CastElement<T>(totals[i]);
  };
  const size_t count = parts[0].size() / sizeof(T);
  size_t start = 0;
  for (; start + kBlock <= count; start += kBlock)
    block(start, std::integral_constant<size_t, kBlock>());
  block(start, count - start);
}

template <class T>
void CombineAs(std::span<const Communicator::Bytes> parts, T* to, ReduceOp op) {
  const auto with = [&](auto step) { CombineAs(parts, to, op == ReduceOp::kAverage, step); };
  // NOLINTBEGIN(misc-redundant-expression): a NaN wins.
  if (op == ReduceOp::kMin) return with([](auto a, auto b) { return b < a || b != b ? b : a; });
  if (op == ReduceOp::kMax) return with([](auto a, auto b) { return b > a || b != b ? b : a; });
  // NOLINTEND(misc-redundant-expression)
  if (op == ReduceOp::kProduct) return with(std::multiplies());
  if constexpr (std::is_integral_v<T>) {
    if (op == ReduceOp::kBitAnd) return with(std::bit_and());
    if (op == ReduceOp::kBitOr) return with(std::bit_or());
    if (op == ReduceOp::kBitXor) return with(std::bit_xor());
  }
  with(std::plus());
}

}  // namespace

void Combine(std::span<const Communicator::Bytes> parts, std::byte* to, DType dtype, ReduceOp op) {
  VisitDType(dtype, [&]<class T>(T) {
    using Element = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
    CombineAs(parts, reinterpret_cast<Element*>(to), op);
  });
}

}  // namespace oneflow::distributed
