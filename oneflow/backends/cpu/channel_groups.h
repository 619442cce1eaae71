#pragma once

#include <algorithm>
#include <vector>

#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/backends/cpu/staging.h"

namespace oneflow::cpu {

// Per-channel passes over an [N, C, ...] tensor. The channels that are interleaved in memory form a
// group, and all passes over one group follow each other, so that the later ones find it in cache.
template <class T>
class ChannelGroups {
 public:
  // One value for each channel of a group.
  using Sums = SmallVector<double, 16>;
  // One for each lane of a period, as the loops take them.
  using Lanes = SmallVector<T, 64>;

  ChannelGroups(const Dims& shape, const Planes& planes)
      : width_(planes.lanes),
        groups_(shape[1] / width_),
        period_(RoundUpTo(kLeastPeriod, width_)),
        // With a single group, the images follow each other and make one run.
        runs_(groups_ == 1 ? 1 : shape[0]),
        run_length_(Product(shape) / (groups_ * runs_)),
        piece_length_(period_ * kPeriodsPerPiece),
        pieces_per_run_(CeilDiv(run_length_, piece_length_)) {}

  int64_t width() const { return width_; }
  double values_per_channel() const {
    return static_cast<double>(runs_ * run_length_) / static_cast<double>(width_);
  }

  // Threads take whole groups if there are enough, and otherwise share each pass.
  void ForEachGroup(FunctionRef<void(int64_t group)> body) const {
    const int64_t threads = AvailableThreads();
    const bool enough = groups_ % threads == 0 || groups_ >= 8 * threads;
    ParallelFor(groups_, enough ? GrainFor(2 * runs_ * run_length_) : groups_,
                [&](int64_t begin, int64_t end) {
                  for (int64_t group = begin; group < end; ++group) body(group);
                });
  }

  Lanes Spread(const Sums& per_channel) const {
    Lanes lanes(period_);
    for (int64_t at = 0; at < period_; at += width_) {
      for (int64_t i = 0; i < width_; ++i) lanes[at + i] = static_cast<T>(per_channel[i]);
    }
    return lanes;
  }

  // The mean of the first piece of each channel: a centre near enough to the true mean that sums
  // of squares about it do not cancel. It is rounded to T, as the loops will see it.
  Sums RoughMean(int64_t group, const T* x) const {
    const Lanes zero(period_, T{0});
    Sums means = SumPieces(group, 0, 1, x, zero, x, zero).first;
    const int64_t count = std::min(run_length_, piece_length_) / width_;
    for (double& mean : means) mean = static_cast<T>(mean / static_cast<double>(count));
    return means;
  }

  // The sums of a - a0, and of (a - a0) * (b - b0).
  std::pair<Sums, Sums> Moments(int64_t group, const T* a, const Lanes& a0, const T* b,
                                const Lanes& b0) const {
    const int64_t pieces = runs_ * pieces_per_run_;
    const int64_t parts =
        std::clamp<int64_t>(runs_ * run_length_ / kGrainElements, 1, AvailableThreads());
    if (parts == 1) return SumPieces(group, 0, pieces, a, a0, b, b0);
    std::vector<std::pair<Sums, Sums>> shares(parts);
    ParallelFor(parts, 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        shares[i] = SumPieces(group, pieces * i / parts, pieces * (i + 1) / parts, a, a0, b, b0);
      }
    });
    for (int64_t part = 1; part < parts; ++part) {
      for (int64_t i = 0; i < width_; ++i) {
        shares[0].first[i] += shares[part].first[i];
        shares[0].second[i] += shares[part].second[i];
      }
    }
    return shares[0];
  }

  // Calls `body` with the offset and length of each piece of a group. One fits in cache.
  void ForEachPiece(int64_t group, FunctionRef<void(int64_t at, int64_t count)> body) const {
    ParallelFor(runs_ * pieces_per_run_, GrainFor(std::min(run_length_, piece_length_)),
                [&](int64_t begin, int64_t end) {
                  for (int64_t piece = begin; piece < end; ++piece) {
                    const auto [at, count] = Locate(group, piece);
                    body(at, count);
                  }
                });
  }

  // out = (x - x0) * scale + shift, plus g * g_scale unless g is null. Each piece of `out` is then
  // shown to `finish`.
  void Affine(int64_t group, T* out, const T* x, const Lanes& x0, const Lanes& scale,
              const Lanes& shift, const T* g = nullptr, const Lanes& g_scale = {},
              void (*finish)(T*, int64_t count) = nullptr) const {
    ForEachPiece(group, [&](int64_t at, int64_t count) {
      loops_.affine(out + at, x + at, x0.data(), scale.data(), shift.data(), g ? g + at : nullptr,
                    g_scale.data(), count, period_);
      if (finish) finish(out + at, count);
    });
  }

 private:
  // Several vectors, so that the additions of one period do not wait for each other.
  static constexpr int64_t kLeastPeriod = 64;
  // How many values a lane adds up in T before they move to a double.
  static constexpr int64_t kPeriodsPerPiece = 128;

  // The offset and length of a piece.
  std::pair<int64_t, int64_t> Locate(int64_t group, int64_t piece) const {
    const int64_t within = piece % pieces_per_run_ * piece_length_;
    return {(piece / pieces_per_run_ * groups_ + group) * run_length_ + within,
            std::min(piece_length_, run_length_ - within)};
  }

  std::pair<Sums, Sums> SumPieces(int64_t group, int64_t begin, int64_t end, const T* a,
                                  const Lanes& a0, const T* b, const Lanes& b0) const {
    std::pair<Sums, Sums> totals{Sums(width_, 0.0), Sums(width_, 0.0)};
    while (begin < end) {
      Lanes sums(period_, T{0});
      Lanes products(period_, T{0});
      for (int64_t periods = 0; begin < end && periods < kPeriodsPerPiece; ++begin) {
        const auto [at, count] = Locate(group, begin);
        loops_.moments(sums.data(), products.data(), a + at, a0.data(), b + at, b0.data(), count,
                       period_);
        periods += CeilDiv(count, period_);
      }
      for (int64_t at = 0; at < period_; at += width_) {
        for (int64_t i = 0; i < width_; ++i) {
          totals.first[i] += sums[at + i];
          totals.second[i] += products[at + i];
        }
      }
    }
    return totals;
  }

  const LaneLoopsOf<T>& loops_ = ActiveLaneLoops().Of<T>();
  int64_t width_;
  int64_t groups_;
  int64_t period_;
  int64_t runs_;  // Contiguous stretches of one group.
  int64_t run_length_;
  int64_t piece_length_;
  int64_t pieces_per_run_;
};

}  // namespace oneflow::cpu
