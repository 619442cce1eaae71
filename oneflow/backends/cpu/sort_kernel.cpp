#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "oneflow/backends/cpu/rows_along.h"

namespace oneflow::cpu {
namespace {

// Below this, counting digits costs more than comparing.
constexpr int64_t kLeastForRadix = 64;
// A heap finds the first few of a row faster than sorting it does.
constexpr int64_t kRowsPerKept = 32;

// An integer that orders as the value does, with NaN on top and the two zeros equal.
template <class T>
uint64_t SortKey(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(value) ^ (uint64_t{1} << 63);
  } else {
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    constexpr Bits kZero = Bits{1} << (8 * sizeof(T) - 1);
    // A branch on the sign would be wrong half the time.
    const Bits negative = -(std::bit_cast<Bits>(value) / kZero);
    const auto magnitude = std::bit_cast<Bits>(std::abs(value));
    return std::isnan(value) ? ~Bits{0} : kZero + ((magnitude ^ negative) - negative);
  }
}

// A key and its position, which breaks ties and so makes any sort stable.
using Entry = std::pair<uint64_t, int64_t>;

// Sorts by one byte of the keys at a time, leaving out those in which they all agree.
void RadixSort(std::vector<Entry>& entries) {
  uint64_t varying = 0;
  for (const Entry& entry : entries) varying |= entry.first ^ entries[0].first;
  std::vector<Entry> moved(entries.size());
  for (int shift = 0; shift < 64; shift += 8) {
    if ((varying >> shift & 0xff) == 0) continue;
    std::array<int64_t, 256> places{};
    for (const Entry& entry : entries) ++places[entry.first >> shift & 0xff];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), int64_t{0});
    for (const Entry& entry : entries) moved[places[entry.first >> shift & 0xff]++] = entry;
    entries.swap(moved);
  }
}

// At least the first `count` entries of a row, in order.
template <class T>
std::vector<Entry> FirstEntries(const T* in, int64_t length, int64_t count, bool descending) {
  const uint64_t flip = descending ? ~uint64_t{0} : 0;
  const auto key_at = [&](int64_t i) { return SortKey(in[i]) ^ flip; };
  std::vector<Entry> entries(count * kRowsPerKept <= length ? count : length);
  const int64_t kept = std::ssize(entries);
  for (int64_t i = 0; i < kept; ++i) entries[i] = {key_at(i), i};
  if (kept < length) {
    std::ranges::make_heap(entries);
    for (int64_t i = kept; i < length; ++i) {
      // Most values lose to the last one that is kept, and need no key.
      const T last = in[entries[0].second];
      while (i + 1 < length && (descending ? in[i] <= last : in[i] >= last)) ++i;
      if (key_at(i) >= entries[0].first) continue;
      std::ranges::pop_heap(entries);
      entries.back() = {key_at(i), i};
      std::ranges::push_heap(entries);
    }
  }
  if (kept == length && length >= kLeastForRadix) {
    RadixSort(entries);
  } else {
    std::ranges::sort(entries);
  }
  return entries;
}

void Argsort(const KernelCall& call) {
  const auto attrs = call.attrs.As<AlongAttrs>();
  if (attrs.count == 0) return;
  VisitComputeType(call.in[0].dtype, [&]<class T>(T) {
    ForEachRow<int64_t, T>(call, [&](int64_t* out, const T* in, const T*, int64_t length) {
      const std::vector<Entry> entries = FirstEntries(in, length, attrs.count, attrs.reverse);
      for (int64_t i = 0; i < attrs.count; ++i) out[i] = entries[i].second;
    });
  });
}

const CpuKernel kArgsort("argsort", Argsort, PackedUse::kReads);

}  // namespace
}  // namespace oneflow::cpu
