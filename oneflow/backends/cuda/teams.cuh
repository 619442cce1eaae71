#pragma once

#include <bit>
#include <cstring>

#include "oneflow/backends/cuda/launch.cuh"

namespace oneflow::cuda {

// The value of the lane whose number differs from this one's by the bits of `flips`.
template <class T>
__device__ T FromPartner(T value, int flips) {
  static_assert(sizeof(T) % sizeof(uint64_t) == 0 || sizeof(T) == sizeof(uint32_t));
  using Bits = std::conditional_t<sizeof(T) == sizeof(uint32_t), unsigned, unsigned long long>;
  Bits words[sizeof(T) / sizeof(Bits)];  // NOLINT(bugprone-sizeof-expression): any T, as words.
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (Bits& word : words) word = __shfl_xor_sync(kAllLanes, word, flips);
  memcpy(&value, words, sizeof(T));
  return value;
}

// Divides a block's threads into teams that each work on one row of values. The order in which a
// team joins values is fixed, so results do not depend on scheduling.
//
// Every thread of the block must reach Join, Sum and Before. So a loop over rows runs while
// `first < rows`, and a team that is past the end takes part with an empty row.
class Teams {
 public:
  // If `adjacent`, a row's values are neighbours in memory, and so are a team's threads. Otherwise
  // neighbouring threads take neighbouring rows.
  Teams(int64_t rows, int64_t length, bool adjacent) {
    constexpr int64_t kLeastShare = 4;
    const int most_members = kBlockThreads / (adjacent ? 1 : PowerOfTwo(rows, kWarpSize));
    members_ = PowerOfTwo(CeilDiv(length, kLeastShare), most_members);
    count_ = std::max(PowerOfTwo(rows, kBlockThreads / members_), kWarpSize / members_);
    member_shift_ = adjacent ? 0 : std::countr_zero(static_cast<unsigned>(count_));
    team_shift_ = adjacent ? std::countr_zero(static_cast<unsigned>(members_)) : 0;
  }

  // Into how many parts to cut each row so that the device is full, if threads have enough to do.
  int Parts(const Stream& stream, int64_t rows, int64_t length, int64_t most) const {
    constexpr int64_t kBlocksPerMultiprocessor = 4;
    constexpr int64_t kLeastShare = 8;
    const int64_t room = kBlocksPerMultiprocessor * CudaStream::Of(stream).multiprocessors() /
                         std::max<int64_t>(CeilDiv(rows, count_), 1);
    return static_cast<int>(
        std::clamp<int64_t>(std::min(room, length / (members_ * kLeastShare)), 1, most));
  }

  // For a kernel that joins values of at most T's size. The part is blockIdx.y.
  template <class T>
  Grid GridFor(const Stream& stream, int64_t rows, int parts = 1) const {
    const int threads = members_ * count_;
    Grid grid = Grid::OfBlocks(stream, CeilDiv(rows, count_), threads, threads * sizeof(T));
    grid.blocks.y = parts;
    return grid;
  }

  __device__ int members() const { return members_; }
  __device__ int member() const { return Thread() >> member_shift_ & (members_ - 1); }
  __device__ int team() const { return Thread() >> team_shift_ & (count_ - 1); }
  __device__ int64_t FirstRow() const { return int64_t{blockIdx.x} * count_; }
  __device__ int64_t RowStep() const { return int64_t{gridDim.x} * count_; }
  // This thread's positions in a row that all parts share.
  __device__ int64_t FirstPosition() const { return int64_t{blockIdx.y} * members_ + member(); }
  __device__ int64_t PositionStep() const { return int64_t{gridDim.y} * members_; }

  // Every member gets the result. `join` must be commutative.
  template <class T, class Joiner>
  __device__ T Join(T value, const Joiner& join) const {
    const int end = members_ << member_shift_;
    int step = 1 << member_shift_;
    for (; step < end && step < kWarpSize; step *= 2) value = join(value, FromPartner(value, step));
    if (step == end) return value;
    const T* const values = Publish(value) + (Thread() & ~(end - step));
    value = values[0];
    for (int at = step; at < end; at += step) value = join(value, values[at]);
    __syncthreads();
    return value;
  }

  template <class T>
  __device__ T Sum(T value) const {
    return Join(value, [](const T& a, const T& b) { return a + b; });
  }

  // The sum over the members before this one. `total` becomes the sum over all.
  template <class T>
  __device__ T Before(T& total) const {
    const int end = members_ << member_shift_;
    int step = 1 << member_shift_;
    T before = 0;
    for (; step < end && step < kWarpSize; step *= 2) {
      const T other = FromPartner(total, step);
      if ((Thread() & step) != 0) before += other;
      total += other;
    }
    if (step == end) return before;
    const int own = Thread() & (end - step);
    const T* const totals = Publish(total) + (Thread() - own);
    total = 0;
    for (int at = 0; at < end; at += step) {
      if (at == own) before += total;
      total += totals[at];
    }
    __syncthreads();
    return before;
  }

 private:
  static int PowerOfTwo(int64_t least, int most) {
    return static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::min<int64_t>(least, most))));
  }
  __device__ static int Thread() { return static_cast<int>(threadIdx.x); }

  template <class T>
  __device__ static const T* Publish(const T& value) {
    SharedMemory<T>()[Thread()] = value;
    __syncthreads();
    return SharedMemory<T>();
  }

  int members_;
  int count_;
  int member_shift_;
  int team_shift_;
};

// Two sums that are gathered together.
template <class T>
struct TwoSums {
  __device__ TwoSums operator+(const TwoSums& other) const {
    return {first + other.first, second + other.second};
  }

  T first;
  T second;
};

}  // namespace oneflow::cuda
