#include <bit>

#include "oneflow/backends/cuda/arrays.cuh"
#include "oneflow/backends/cuda/building_blocks.h"
#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::cuda {
namespace {

// Rows up to this length are sorted in shared memory.
constexpr int kLongestShortRow = 2048;
// Short rows share a block until it holds this many elements.
constexpr int kLeastTile = 2 * kBlockThreads;

struct Sorting {
  __host__ __device__ int KeyBits() const {
    return in.dtype == DType::kFloat64 || in.dtype == DType::kInt64 ? 64 : 32;
  }

  // An integer that orders as the value does, with NaN on top and the two zeros equal.
  __device__ uint64_t Key(int64_t index) const {
    const uint64_t middle = uint64_t{1} << (KeyBits() - 1);
    const uint64_t top = middle - 1 + middle;
    uint64_t key = 0;
    if (IsFloating(in.dtype)) {
      const auto value = in.Element<double>(index);
      const uint64_t size = in.dtype == DType::kFloat64
                                ? static_cast<uint64_t>(__double_as_longlong(fabs(value)))
                                : __float_as_uint(static_cast<float>(fabs(value)));
      key = value >= 0 ? middle + size : value < 0 ? middle - size : top;
    } else {
      key = middle + static_cast<uint64_t>(in.Element<int64_t>(index));
    }
    return descending ? top - key : key;
  }

  int64_t* out;
  Array in;
  int64_t rows;
  int64_t length;
  int64_t count;  // How many of each row's first indices are wanted.
  bool descending;
};

// A bitonic network over rows that are padded to `padded` entries, `tile` entries to a block. The
// position breaks ties, which makes it stable and keeps the padding last.
__global__ void SortShortRows(Sorting job, int padded, int tile) {
  auto* const keys = SharedMemory<uint64_t>();
  auto* const positions = reinterpret_cast<int*>(keys + tile);
  const auto thread = static_cast<int>(threadIdx.x);
  const auto threads = static_cast<int>(blockDim.x);
  const int64_t tile_rows = tile / padded;
  for (int64_t first = blockIdx.x * tile_rows; first < job.rows; first += gridDim.x * tile_rows) {
    for (int i = thread; i < tile; i += threads) {
      const int64_t row = first + i / padded;
      const int position = positions[i] = i % padded;
      keys[i] = row < job.rows && position < job.length ? job.Key(row * job.length + position)
                                                        : UINT64_MAX;
    }
    __syncthreads();
    for (int run = 2; run <= padded; run *= 2) {
      for (int gap = run / 2; gap > 0; gap /= 2) {
        for (int pair = thread; pair < tile / 2; pair += threads) {
          const int a = 2 * pair - (pair & (gap - 1));
          const int b = a + gap;
          const uint64_t key = keys[a];
          const int position = positions[a];
          const bool ordered = key < keys[b] || (key == keys[b] && position < positions[b]);
          if (ordered == ((a & (padded - 1) & run) == 0)) continue;
          keys[a] = keys[b];
          positions[a] = positions[b];
          keys[b] = key;
          positions[b] = position;
        }
        __syncthreads();
      }
    }
    for (int i = thread; i < tile; i += threads) {
      const int64_t row = first + i / padded;
      if (row < job.rows && i % padded < job.count)
        job.out[row * job.count + i % padded] = positions[i];
    }
  }
}

__global__ void KeysOfValues(Sorting job, uint64_t* keys, int64_t* indices) {
  for (int64_t i = FirstItem(); i < job.rows * job.length; i += ItemStep()) {
    keys[i] = job.Key(i);
    indices[i] = i;
  }
}

__global__ void KeysOfRows(Sorting job, WideDivisor length, uint64_t* keys,
                           const int64_t* indices) {
  for (int64_t i = FirstItem(); i < job.rows * job.length; i += ItemStep())
    keys[i] = length.Quotient(indices[i]);
}

__global__ void KeepFirst(Sorting job, WideDivisor count, const int64_t* indices) {
  for (int64_t i = FirstItem(); i < job.rows * job.count; i += ItemStep()) {
    int64_t row = i;
    const int64_t place = count.Split(row);
    job.out[i] = indices[row * job.length + place] - row * job.length;
  }
}

void SortShort(Stream& stream, const Sorting& job) {
  const auto round_up = [](int64_t size) {
    return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(size)));
  };
  const int padded = round_up(job.length);
  const int tile = std::max(padded, round_up(std::min<int64_t>(job.rows * padded, kLeastTile)));
  Launch(stream,
         Grid::OfBlocks(stream, CeilDiv(job.rows, tile / padded),
                        std::clamp(tile / 2, kWarpSize, kBlockThreads),
                        tile * (sizeof(uint64_t) + sizeof(int))),
         SortShortRows, job, padded, tile);
}

// All rows at once by value, and then, stably, by row.
void SortLong(Stream& stream, const Sorting& job) {
  const Grid grid = Grid::For(stream, job.rows * job.length);
  SortedPairs pairs(stream, job.rows * job.length);
  Launch(stream, grid, KeysOfValues, job, pairs.keys(), pairs.values());
  pairs.Sort(job.KeyBits());
  if (job.rows > 1) {
    Launch(stream, grid, KeysOfRows, job, WideDivisor(job.length), pairs.keys(), pairs.values());
    pairs.Sort(static_cast<int>(std::bit_width(static_cast<uint64_t>(job.rows - 1))));
  }
  Launch(stream, Grid::For(stream, job.rows * job.count), KeepFirst, job, WideDivisor(job.count),
         pairs.values());
}

void Argsort(const KernelCall& call) {
  const auto attrs = call.attrs.As<AlongAttrs>();
  const TensorArg& in = call.in[0];
  const Staged values =
      Staged::Input(call.stream, in, in.dtype, Layout::DimLast(in.shape, attrs.dim));
  const Staged out = Staged::Output(call.stream, call.out[0], DType::kInt64,
                                    Layout::DimLast(call.out[0].shape, attrs.dim));
  const Rows rows(in.shape, attrs.dim);
  const Sorting job{out.as<int64_t>(), values, rows.count, rows.length, attrs.count, attrs.reverse};
  (job.length <= kLongestShortRow ? SortShort : SortLong)(call.stream, job);
  out.Commit();
}

const CudaKernel kArgsort("argsort", Argsort);

}  // namespace
}  // namespace oneflow::cuda
