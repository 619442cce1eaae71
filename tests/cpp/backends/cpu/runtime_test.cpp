// What all CPU kernels stand on: memory, cached plans, threads and the walk over tensors.

#include <gtest/gtest.h>

#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "oneflow/backends/cpu/caching_allocator.h"
#include "oneflow/backends/cpu/loop_nest.h"
#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/base/plan_cache.h"
#include "oneflow/base/settings.h"

namespace oneflow::cpu {
namespace {

constexpr int64_t kMiB = 1 << 20;
constexpr int64_t kSegment = CachingAllocator::kSegmentBytes;

class Allocation : public testing::Test {
 protected:
  void TearDown() override {
    allocator_.EmptyCache();
    EXPECT_EQ(allocator_.Stats().allocated_bytes, 0);
    EXPECT_EQ(Reserved(), 0);
  }
  int64_t Reserved() const { return allocator_.Stats().reserved_bytes; }

  CachingAllocator allocator_;
};

TEST_F(Allocation, IsAlignedAtEverySize) {
  std::vector<Ref<Buffer>> held;
  for (const int64_t bytes : {0, 1, 100, 16383, 16384, 16385, 1000001, 20000}) {
    held.push_back(allocator_.Allocate(bytes));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(held.back()->data()) % 64, 0U) << bytes;
  }
}

TEST_F(Allocation, ReusesTheSmallestGapThatFits) {
  std::vector<Ref<Buffer>> held;
  for (const int64_t size : {4, 1, 2, 1}) held.push_back(allocator_.Allocate(size * kMiB));
  const std::byte* const narrow_gap = held[2]->data();
  held[0] = held[2] = {};
  EXPECT_EQ(allocator_.Allocate(2 * kMiB)->data(), narrow_gap);
  EXPECT_EQ(allocator_.Stats().allocated_bytes, 2 * kMiB);
  EXPECT_EQ(allocator_.Stats().peak_allocated_bytes, 8 * kMiB);
  allocator_.EmptyCache();
  EXPECT_EQ(Reserved(), kSegment);
}

TEST_F(Allocation, MergesNeighboursFreedInAnyOrder) {
  std::array order{0, 1, 2};
  do {
    std::array<Ref<Buffer>, 4> held;
    for (Ref<Buffer>& buffer : held) buffer = allocator_.Allocate(kMiB);
    const std::byte* const start = held[0]->data();
    for (const int index : order) held[index] = {};
    EXPECT_EQ(allocator_.Allocate(3 * kMiB)->data(), start);
  } while (std::ranges::next_permutation(order).found);
}

TEST_F(Allocation, StaysBoundedWhenSizesVary) {
  std::mt19937 random(0);
  {
    std::array<Ref<Buffer>, 8> held;
    for (int i = 0; i < 5000; ++i) {
      const auto bytes = static_cast<int64_t>(random() % (16 * kMiB));
      held[random() % held.size()] = allocator_.Allocate(bytes);
      ASSERT_LE(Reserved(), 2 * kSegment);
    }
  }
  // Each of these fits in none of the earlier segments.
  for (int64_t bytes = kSegment + 2 * kMiB; bytes < 2 * kSegment; bytes += 8 * kMiB) {
    const Ref<Buffer> buffer = allocator_.Allocate(bytes);
    ASSERT_EQ(Reserved(), bytes);
  }
}

TEST_F(Allocation, RunsOutOfMemoryAndCarriesOn) {
  for (const int64_t bytes : {int64_t{1} << 50, INT64_MAX}) {
    try {
      allocator_.Allocate(bytes);
      ADD_FAILURE() << "got " << bytes << " bytes";
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::kOutOfMemory);
    }
  }
  EXPECT_NE(allocator_.Allocate(kMiB)->data(), nullptr);
}

TEST_F(Allocation, NeverGivesTwoThreadsTheSameBytes) {
  const auto churn = [&](uint8_t mark) {
    std::mt19937 random(mark);
    for (int i = 0; i < 500; ++i) {
      const auto bytes = static_cast<int64_t>(random() % 65536);
      const Ref<Buffer> buffer = allocator_.Allocate(bytes);
      std::fill_n(buffer->data(), bytes, std::byte{mark});
      std::this_thread::yield();
      ASSERT_EQ(std::count(buffer->data(), buffer->data() + bytes, std::byte{mark}), bytes);
    }
  };
  const std::array threads{std::jthread(churn, 1), std::jthread(churn, 2), std::jthread(churn, 3)};
}

TEST(PlanCache, DropsTheLeastRecentlyUsed) {
  PlanCache<int, int> cache(2);
  std::vector<int> made;
  const auto get = [&](int key) {
    return cache.Get(key, [&] { return std::make_shared<int>(made.emplace_back(key)); });
  };
  const auto held = get(0);
  for (const int key : {1, 2, 1, 3, 1, 2}) EXPECT_EQ(*get(key), key);
  EXPECT_EQ(made, (std::vector{0, 1, 2, 3, 2}));
  EXPECT_EQ(held.use_count(), 1);
}

TEST(PlanCache, KeepsANullPlanButNotAFailure) {
  PlanCache<int, int> cache(2);
  const auto fail = []() -> std::shared_ptr<int> { Fail("no plan"); };
  EXPECT_THROW(cache.Get(1, fail), Error);
  EXPECT_FALSE(cache.Get(1, [] { return nullptr; }));
  EXPECT_FALSE(cache.Get(1, fail));
}

TEST(PlanCache, KeepsTheFirstOfTwoPlansMadeAtOnce) {
  PlanCache<int, int> cache(2);
  const auto overtaken = [&] {
    cache.Get(1, [] { return std::make_shared<int>(10); });
    return std::make_shared<int>(20);
  };
  EXPECT_EQ(*cache.Get(1, overtaken), 10);
}

class ThreeThreads : public testing::Test {
 protected:
  void SetUp() override {
    SetNumThreads(3);
    ClaimThreadCount();
  }
  void TearDown() override {
    RestoreThreadCount();
    SetNumThreads(setting_);
  }

  int setting_ = NumThreads();
};
using Parallel = ThreeThreads;
using Loops = ThreeThreads;

TEST_F(Parallel, CoversEachItemOnceInPartsOfAtLeastAGrain) {
  for (const auto& [count, parts] : {std::pair{0, 0}, {1, 1}, {19, 1}, {21, 2}, {1001, 3}}) {
    std::vector<int> visits(count);
    std::atomic<int> calls = 0;
    ParallelFor(count, 10, [&](int64_t begin, int64_t end) {
      ++calls;
      for (int64_t i = begin; i < end; ++i) ++visits[i];
    });
    EXPECT_EQ(visits, std::vector<int>(count, 1));
    EXPECT_EQ(calls, parts) << count;
  }
}

TEST_F(Parallel, IsSerialWhenNested) {
  std::atomic<int> calls = 0;
  ParallelFor(3, 1,
              [&](int64_t, int64_t) { ParallelFor(100, 1, [&](int64_t, int64_t) { ++calls; }); });
  EXPECT_EQ(calls, 3);
}

TEST_F(Parallel, RethrowsFromAWorker) {
  EXPECT_THROW(ParallelFor(3, 1, [](int64_t begin, int64_t) { Require(begin != 2, "worker"); }),
               Error);
}

template <class T>
TensorArg ArgOf(std::vector<T>& values, const Dims& shape, const Dims& strides, int block = 0) {
  const DType dtype = std::is_same_v<T, float> ? DType::kFloat32 : DType::kInt64;
  return {reinterpret_cast<std::byte*>(values.data()), shape, strides, dtype, true, block};
}

template <class T>
std::vector<T> Iota(int64_t count) {
  std::vector<T> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

TEST_F(Loops, CopyTransposesCastsAndSparesGaps) {
  constexpr int64_t kRows = 301;
  constexpr int64_t kColumns = 173;
  auto from = Iota<int64_t>(kRows * kColumns);
  std::vector<float> to(2 * from.size(), -1);
  Copy(ArgOf(to, {kRows, kColumns}, {2 * kColumns, 2}), ArgOf(from, {kRows, kColumns}, {1, kRows}));
  for (int64_t i = 0; i < kRows * kColumns; ++i) {
    ASSERT_EQ(static_cast<int64_t>(to[2 * i]), i / kColumns + i % kColumns * kRows);
    ASSERT_EQ(to[2 * i + 1], -1);
  }
}

TEST_F(Loops, CopyPacksAndUnpacks) {
  const Dims shape{3, 32, 23, 29};
  const Dims strides = ContiguousStrides(shape);
  const int64_t pixels = strides[1];
  auto plain = Iota<float>(Product(shape));
  for (const int block : {8, 16}) {
    std::vector<float> packed(plain.size());
    std::vector<float> unpacked(plain.size());
    Copy(ArgOf(packed, shape, strides, block), ArgOf(plain, shape, strides));
    for (int64_t i = 0; i < Product(shape); ++i) {
      const int64_t plane = i / pixels;
      ASSERT_EQ(packed[(plane / block * pixels + i % pixels) * block + plane % block], plain[i]);
    }
    Copy(ArgOf(unpacked, shape, strides), ArgOf(packed, shape, strides, block));
    EXPECT_TRUE(unpacked == plain);
  }
}

TEST_F(Loops, BroadcastAndNarrowReachPackedElements) {
  const Dims shape{1, 16, 2, 3};
  auto channels = Iota<float>(16);
  std::vector<float> packed(Product(shape));
  const TensorArg arg = ArgOf(packed, shape, ContiguousStrides(shape), 8);
  Copy(arg, ArgOf(channels, {16, 1, 1}, {1, 1, 1}));
  Fill(Narrow(Narrow(arg, 1, 8, 8), 2, 1, 1), -1);
  for (int i = 0; i < 96; ++i) {
    ASSERT_EQ(static_cast<int>(packed[i]), i >= 72 ? -1 : i / 48 * 8 + i % 8) << i;
  }
}

TEST_F(Loops, LogicalOrderIsRowMajorFromAnyTile) {
  const Dims shape{2, 3, 1500};
  auto values = Iota<int64_t>(Product(shape));
  const TensorArg arg = ArgOf(values, shape, {1, 2, 6});
  const LoopNest nest(shape, std::array{&arg}, LoopNest::Order::kLogical);
  std::vector<int64_t> seen;
  for (int64_t tile = 0; tile < nest.num_tiles(); ++tile) {
    nest.Visit(tile, tile + 1, [&](std::span<const Tile> tiles, int64_t rows, int64_t columns) {
      for (int64_t i = 0; i < rows * columns; ++i) {
        const int64_t at = i / columns * tiles[0].row_stride + i % columns * tiles[0].column_stride;
        seen.push_back(*reinterpret_cast<const int64_t*>(tiles[0].data + at));
      }
    });
  }
  ASSERT_EQ(seen.size(), values.size());
  for (int i = 0; i < 9000; ++i) ASSERT_EQ(seen[i], i / 4500 + i / 1500 % 3 * 2 + i % 1500 * 6);
}

TEST_F(Loops, DenseDimensionsMergeAndEmptyOnesHaveNoTiles) {
  std::vector<float> values(kTileElements);
  const TensorArg arg = ArgOf(values, {2, 4, 8, 16}, {512, 1, 64, 4});
  EXPECT_EQ(LoopNest(arg.shape, std::array{&arg}).num_tiles(), 1);
  const TensorArg empty = Narrow(arg, 1, 0, 0);
  EXPECT_EQ(LoopNest(empty.shape, std::array{&empty}).num_tiles(), 0);
}

}  // namespace
}  // namespace oneflow::cpu
