#include "oneflow/base/free_ranges.h"

namespace oneflow {

std::optional<int64_t> FreeRanges::TakeBestFit(int64_t length) {
  const auto fit = by_length_.lower_bound({length, 0});
  if (fit == by_length_.end()) return std::nullopt;
  const int64_t offset = fit->second;
  const int64_t found = Remove(offset);
  if (found > length) Insert(offset + length, found - length);
  return offset;
}

int64_t FreeRanges::TakeEndingAt(int64_t end) {
  auto before = by_offset_.lower_bound(end);
  if (before == by_offset_.begin()) return end;
  --before;
  const int64_t offset = before->first;
  if (offset + before->second != end) return end;
  Remove(offset);
  return offset;
}

bool FreeRanges::TakeExactly(int64_t offset, int64_t length) {
  if (!by_length_.contains({length, offset})) return false;
  Remove(offset);
  return true;
}

void FreeRanges::Give(int64_t offset, int64_t length) {
  int64_t end = offset + length;
  if (by_offset_.contains(end)) end += Remove(end);
  offset = TakeEndingAt(offset);
  Insert(offset, end - offset);
}

void FreeRanges::Insert(int64_t offset, int64_t length) {
  by_offset_.emplace(offset, length);
  by_length_.emplace(length, offset);
}

int64_t FreeRanges::Remove(int64_t offset) {
  const int64_t length = by_offset_.extract(offset).mapped();
  by_length_.erase({length, offset});
  return length;
}

}  // namespace oneflow
