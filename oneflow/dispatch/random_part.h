#pragma once

#include <optional>

#include "oneflow/base/attrs.h"

namespace oneflow {

// With a second list, "random" draws a part of a larger tensor, as a rank does its piece: runs of
// `run` elements that lie `step` apart, from the element `first` on.
struct RandomPart {
  static std::optional<RandomPart> Of(const Attrs& attrs) {
    if (attrs.words().size() == attrs.num_fields() + 1 + attrs.List().size()) return std::nullopt;
    const Dims list = attrs.List(1);
    return RandomPart{list[0], list[1], list[2]};
  }
  Dims ToList() const { return {first, run, step}; }

  constexpr int64_t PositionOf(int64_t element) const {
    return first + element / run * step + element % run;
  }

  int64_t first;
  int64_t run;
  int64_t step;
};

}  // namespace oneflow
