#include "oneflow/base/shape.h"

#include <algorithm>
#include <vector>

namespace oneflow {
namespace {

// The dimensions that have more than one element, by increasing stride.
Dims DimsByStride(const Dims& shape, const Dims& strides) {
  Dims order;
  for (int64_t d = 0; d < shape.ssize(); ++d) {
    if (shape[d] > 1) order.push_back(d);
  }
  std::ranges::sort(order, {}, [&](int64_t d) { return strides[d]; });
  return order;
}

Dims ChannelsLastOrder(int64_t rank) {
  Dims order{1};
  for (int64_t d = rank - 1; d >= 2; --d) order.push_back(d);
  order.push_back(0);
  return order;
}

int64_t RankOf(MemoryFormat format) { return format == MemoryFormat::kChannelsLast ? 4 : 5; }

bool HasRepeatedOffset(const Dims& shape, const Dims& strides, int64_t extent) {
  std::vector<bool> seen(extent);
  Dims index(shape.size(), 0);
  int64_t offset = 0;
  for (int64_t remaining = Product(shape); remaining > 0; --remaining) {
    if (seen[offset]) return true;
    seen[offset] = true;
    for (size_t d = 0; d < shape.size(); ++d) {
      offset += strides[d];
      if (++index[d] < shape[d]) break;
      offset -= strides[d] * shape[d];
      index[d] = 0;
    }
  }
  return false;
}

}  // namespace

void AppendTo(std::string& text, const Dims& dims) {
  text += '[';
  for (size_t i = 0; i < dims.size(); ++i) {
    if (i > 0) text += ", ";
    AppendInteger(text, dims[i]);
  }
  text += ']';
}

int64_t CheckedNumel(const Dims& shape) {
  Require(shape.ssize() <= kMaxRank, "a tensor has at most ", kMaxRank, " dimensions, but got ",
          shape.size());
  // Zeros count as ones here, because the strides of an empty tensor must not overflow either.
  int64_t bound = 1;
  for (const int64_t size : shape) {
    Require(size >= 0, "the shape ", shape, " has a negative size");
    Require(!__builtin_mul_overflow(bound, std::max<int64_t>(size, 1), &bound),
            "the number of elements of the shape ", shape, " overflows");
  }
  return Product(shape);
}

int64_t CheckedExtent(const Dims& shape, const Dims& strides) {
  int64_t extent = 1;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] == 0) return 0;
    extent = CheckedAdd(extent, CheckedMul(shape[d] - 1, strides[d]));
  }
  return extent;
}

DimMask ToDimMask(const Dims& dims, int64_t rank) {
  DimMask mask = 0;
  for (const int64_t given : dims) {
    const int64_t dim = WrapDim(given, rank);
    Require(!Contains(mask, dim), "dimension ", dim, " appears more than once in ", dims);
    mask |= Bit(dim);
  }
  return mask;
}

Dims BroadcastShapes(const Dims& a, const Dims& b) {
  const bool a_is_longer = a.size() >= b.size();
  Dims result = a_is_longer ? a : b;
  const Dims& shorter = a_is_longer ? b : a;
  const size_t lead = result.size() - shorter.size();
  for (size_t d = 0; d < shorter.size(); ++d) {
    int64_t& size = result[lead + d];
    Require(size == shorter[d] || size == 1 || shorter[d] == 1, "the shapes ", a, " and ", b,
            " cannot be broadcast: they differ at dimension ", lead + d);
    if (size == 1) size = shorter[d];
  }
  return result;
}

bool IsBroadcastableTo(const Dims& shape, const Dims& target) {
  if (shape.size() > target.size()) return false;
  const size_t lead = target.size() - shape.size();
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] != 1 && shape[d] != target[lead + d]) return false;
  }
  return true;
}

Dims BroadcastStrides(const Dims& shape, const Dims& strides, const Dims& target) {
  Dims result(target.size(), 0);
  const size_t lead = target.size() - shape.size();
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] == target[lead + d]) result[lead + d] = strides[d];
  }
  return result;
}

Dims ContiguousStrides(const Dims& shape) {
  Dims strides = shape;
  int64_t step = 1;
  for (size_t d = shape.size(); d-- > 0;) {
    strides[d] = step;
    step *= std::max<int64_t>(shape[d], 1);
  }
  return strides;
}

Dims StridesInOrder(const Dims& shape, const Dims& order) {
  Dims strides = shape;
  int64_t step = 1;
  for (const int64_t d : order) {
    strides[d] = step;
    step *= std::max<int64_t>(shape[d], 1);
  }
  return strides;
}

Dims StridesFor(const Dims& shape, MemoryFormat format) {
  if (format == MemoryFormat::kContiguous) return ContiguousStrides(shape);
  Require(format != MemoryFormat::kPreserve, "preserve_format needs a tensor to take after");
  Require(shape.ssize() == RankOf(format), "this channels-last format needs ", RankOf(format),
          " dimensions, but got the shape ", shape);
  return StridesInOrder(shape, ChannelsLastOrder(shape.ssize()));
}

bool IsContiguous(const Dims& shape, const Dims& strides, MemoryFormat format) {
  if (format == MemoryFormat::kContiguous || format == MemoryFormat::kPreserve) {
    return IsContiguous(shape, strides);
  }
  return shape.ssize() == RankOf(format) && SameLayout(shape, strides, StridesFor(shape, format));
}

bool IsDense(const Dims& shape, const Dims& strides) {
  if (IsContiguous(shape, strides)) return true;
  int64_t expected = 1;
  for (const int64_t d : DimsByStride(shape, strides)) {
    if (strides[d] != expected) return false;
    expected *= shape[d];
  }
  return true;
}

bool SameLayout(const Dims& shape, const Dims& a, const Dims& b) {
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] != 1 && a[d] != b[d]) return false;
  }
  return true;
}

bool OverlapsItself(const Dims& shape, const Dims& strides) {
  if (IsContiguous(shape, strides)) return false;
  int64_t extent = 1;
  bool nested = true;
  for (const int64_t d : DimsByStride(shape, strides)) {
    nested &= strides[d] >= extent;
    extent += strides[d] * (shape[d] - 1);
  }
  // Interleaved dimensions need not collide; only as_strided and unfold get this far.
  return !nested && (Product(shape) > extent || HasRepeatedOffset(shape, strides, extent));
}

MemoryFormat SuggestedFormat(const Dims& shape, const Dims& strides) {
  const int64_t rank = shape.ssize();
  if ((rank != 4 && rank != 5) || strides[1] == 0) return MemoryFormat::kContiguous;
  int64_t floor = 0;
  for (const int64_t d : ChannelsLastOrder(rank)) {
    // [N, 1, 1, 1] with equal strides fits both formats, and then counts as contiguous.
    const bool ambiguous = d == 0 && floor == strides[1];
    if (shape[d] == 0 || strides[d] < floor || ambiguous) return MemoryFormat::kContiguous;
    floor = strides[d] * shape[d];
  }
  return rank == 4 ? MemoryFormat::kChannelsLast : MemoryFormat::kChannelsLast3d;
}

std::optional<Dims> ReshapedStrides(const Dims& shape, const Dims& strides, const Dims& new_shape) {
  if (shape.empty() || Product(shape) == 0) {
    return shape == new_shape ? strides : ContiguousStrides(new_shape);
  }
  // Cut the old dimensions, from the inside, into runs that step evenly through memory. The new
  // dimensions may split a run in any way, but none may span two.
  Dims result = new_shape;
  int64_t next = new_shape.ssize() - 1;
  for (int64_t d = shape.ssize() - 1; d >= 0;) {
    const int64_t step = strides[d];
    int64_t length = shape[d--];
    while (d >= 0 && (shape[d] == 1 || strides[d] == length * step)) length *= shape[d--];
    int64_t covered = 1;
    for (; next >= 0 && (covered < length || new_shape[next] == 1); --next) {
      result[next] = covered * step;
      covered *= new_shape[next];
    }
    if (covered != length) return std::nullopt;
  }
  return result;
}

}  // namespace oneflow
