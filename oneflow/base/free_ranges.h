#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>

namespace oneflow {

// The unused parts of a range of offsets. Neighbours merge.
class FreeRanges {
 public:
  // Takes the start of the smallest range that is large enough, if there is one.
  std::optional<int64_t> TakeBestFit(int64_t length);
  // Takes the whole range that ends at `end`, and returns its start; `end` if there is none.
  int64_t TakeEndingAt(int64_t end);
  // Takes this range if it is free, with nothing free on either side.
  bool TakeExactly(int64_t offset, int64_t length);
  void Give(int64_t offset, int64_t length);

 private:
  void Insert(int64_t offset, int64_t length);
  int64_t Remove(int64_t offset);

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_length_;
};

}  // namespace oneflow
