#pragma once

#include <span>
#include <variant>

#include "oneflow/ops/arguments.h"

// `tensor[...]` and `tensor[...] = value`.
namespace oneflow::ops {

struct NewAxis {};
struct Ellipsis {};
// Python's conventions: negative bounds count from the end, and bounds out of range are clamped.
struct SliceIndex {
  int64_t start = 0;
  int64_t stop = INT64_MAX;
  int64_t step = 1;
};

// A Tensor holds indices or a mask. Python's True and False are 0-dim masks.
using Subscript = std::variant<NewAxis, Ellipsis, int64_t, SliceIndex, Tensor>;

Tensor GetItem(const Tensor& input, std::span<const Subscript> subscripts);
void SetItem(const Tensor& input, std::span<const Subscript> subscripts, const Operand& value,
             bool accumulate = false);

}  // namespace oneflow::ops
