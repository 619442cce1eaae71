#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "oneflow/base/error.h"
#include "oneflow/base/small_vector.h"

namespace oneflow {

// Sizes, strides (in elements) or a list of dimensions.
using Dims = SmallVector<int64_t, 6>;

// A set of dimensions is one bit each in a word, which sets the limit on rank.
using DimMask = uint64_t;
inline constexpr int64_t kMaxRank = 64;
constexpr bool Contains(DimMask mask, int64_t dim) { return ((mask >> dim) & 1U) != 0; }
constexpr DimMask Bit(int64_t dim) { return DimMask{1} << dim; }

enum class MemoryFormat : uint8_t { kContiguous, kChannelsLast, kChannelsLast3d, kPreserve };

void AppendTo(std::string& text, const Dims& dims);

inline int64_t Product(const Dims& dims) {
  int64_t product = 1;
  for (const int64_t size : dims) product *= size;
  return product;
}
constexpr int64_t CeilDiv(int64_t a, int64_t b) { return a / b + static_cast<int64_t>(a % b > 0); }
constexpr int64_t RoundUpTo(int64_t value, int64_t unit) { return CeilDiv(value, unit) * unit; }

// Sizes come from users, so arithmetic on them raises on overflow.
inline int64_t CheckedMul(int64_t a, int64_t b) {
  int64_t result = 0;
  Require(!__builtin_mul_overflow(a, b, &result), "the size ", a, " x ", b, " overflows");
  return result;
}
inline int64_t CheckedAdd(int64_t a, int64_t b) {
  int64_t result = 0;
  Require(!__builtin_add_overflow(a, b, &result), "the size ", a, " + ", b, " overflows");
  return result;
}
// The number of elements. Raises on a negative size, too many dimensions or overflow.
int64_t CheckedNumel(const Dims& shape);
// One more than the largest offset that the layout reaches; 0 if it has no elements.
int64_t CheckedExtent(const Dims& shape, const Dims& strides);

// Resolves a negative dimension. A 0-dim tensor accepts 0 and -1, as if it had one dimension.
inline int64_t WrapDim(int64_t dim, int64_t rank) {
  const int64_t bound = rank > 0 ? rank : 1;
  Require<kIndexError>(dim >= -bound && dim < bound, "dimension ", dim,
                       " is out of range: expected a value in [", -bound, ", ", bound - 1, "]");
  return dim < 0 ? dim + bound : dim;
}
// Raises if a dimension is named twice.
DimMask ToDimMask(const Dims& dims, int64_t rank);

Dims BroadcastShapes(const Dims& a, const Dims& b);
bool IsBroadcastableTo(const Dims& shape, const Dims& target);
// The strides that read a layout as if it had the shape `target`.
Dims BroadcastStrides(const Dims& shape, const Dims& strides, const Dims& target);

Dims ContiguousStrides(const Dims& shape);
// Dense strides with the dimensions nested as in `order`, innermost first.
Dims StridesInOrder(const Dims& shape, const Dims& order);
Dims StridesFor(const Dims& shape, MemoryFormat format);

inline bool IsContiguous(const Dims& shape, const Dims& strides) {
  int64_t expected = 1;
  bool matches = true;
  for (size_t d = shape.size(); d-- > 0;) {
    matches &= shape[d] == 1 || strides[d] == expected;
    expected *= shape[d];
  }
  return matches || expected == 0;
}
bool IsContiguous(const Dims& shape, const Dims& strides, MemoryFormat format);
// Whether the elements fill a range of memory exactly once, in any order of dimensions.
bool IsDense(const Dims& shape, const Dims& strides);
// Whether two layouts of one shape put every element at the same offset.
bool SameLayout(const Dims& shape, const Dims& a, const Dims& b);
// Whether two different indices reach the same element.
bool OverlapsItself(const Dims& shape, const Dims& strides);
// The format that convolution, pooling and their kin give a result for this input.
MemoryFormat SuggestedFormat(const Dims& shape, const Dims& strides);

// The strides that show the same elements with `new_shape`, if there are any.
std::optional<Dims> ReshapedStrides(const Dims& shape, const Dims& strides, const Dims& new_shape);

}  // namespace oneflow
