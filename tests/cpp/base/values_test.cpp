#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <vector>

#include "oneflow/base/attrs.h"
#include "oneflow/base/half.h"
#include "oneflow/base/shape.h"
#include "oneflow/base/small_vector.h"

namespace oneflow {
namespace {

// Every pair of sizes crosses each way between inline and heap storage.
template <class T>
void CheckAssignments(const auto& make) {
  const auto filled = [&](int count, int first) {
    SmallVector<T, 2> values;
    for (int i = 0; i < count; ++i) values.push_back(make(first + i));
    return values;
  };
  for (int from = 0; from < 6; ++from) {
    for (int to = 0; to < 6; ++to) {
      const auto source = filled(from, 0);
      auto copied = filled(to, 10);
      auto moved = filled(to, 10);
      copied = source;
      moved = filled(from, 0);
      for (auto* result : {&copied, &moved}) {
        result->push_back(make(from));
        EXPECT_TRUE(*result == filled(from + 1, 0)) << from << " over " << to;
      }
      EXPECT_TRUE(source == filled(from, 0));
    }
  }
}

TEST(SmallVector, CopiesAndMovesBetweenInlineAndHeap) {
  CheckAssignments<int>([](int i) { return i; });
  CheckAssignments<std::string>([](int i) { return std::string(40, static_cast<char>('a' + i)); });
}

TEST(SmallVector, DestroysEachElementOnce) {
  const auto token = std::make_shared<int>();
  {
    SmallVector<std::shared_ptr<int>, 2> values(2, token);
    values.resize(7, token);
    auto copy = values;
    EXPECT_EQ(token.use_count(), 15);
    copy.resize(1);
    values.erase_at(3);
    EXPECT_EQ(token.use_count(), 8);
    values = std::move(copy);
    EXPECT_EQ(token.use_count(), 2);
  }
  EXPECT_EQ(token.use_count(), 1);
}

TEST(SmallVector, EditsKeepTheOrder) {
  Dims values{1, 2, 3, 4, 5, 6};
  values.push_back(values[0]);  // Grows while the argument is an element.
  values.insert_at(0, 9);
  values.insert_at(values.size(), 8);
  values.erase_at(2);
  values.resize(9);
  EXPECT_EQ(values, (Dims{9, 1, 3, 4, 5, 6, 1, 8, 0}));
}

TEST(SmallVector, RefusesMoreThanItCanCount) {
  SmallVector<char, 2> values{'a', 'b', 'c'};
  EXPECT_THROW(values.reserve(size_t{1} << 32), std::length_error);
  EXPECT_EQ(values, (SmallVector<char, 2>{'a', 'b', 'c'}));
}

TEST(Attrs, HoldsFieldsAndThenLists) {
  struct Fields {
    int64_t count;
    double scale;
  };
  const Dims long_list(20, 7);
  Attrs copy;
  copy = Attrs(Fields{-3, 0.25}, Dims{4, 5}, Dims{}, long_list);
  EXPECT_EQ(copy.As<Fields>().count, -3);
  EXPECT_EQ(copy.As<Fields>().scale, 0.25);
  EXPECT_EQ(copy.List(0), (Dims{4, 5}));
  EXPECT_EQ(copy.List(1), Dims{});
  EXPECT_EQ(copy.List(2), long_list);
  EXPECT_EQ(Attrs(long_list).List(), long_list);
}

// The number that a sign-free bit pattern stands for. Infinity's gives the next power of two.
double Decode(int bits, int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int exponent = bits >> fraction_bits;
  const int significand = bits % (1 << fraction_bits) + (exponent > 0 ? 1 << fraction_bits : 0);
  return std::ldexp(significand, std::max(exponent, 1) - bias - fraction_bits);
}

template <class Half>
void CheckEveryValue(int fraction_bits) {
  constexpr float kInf = std::numeric_limits<float>::infinity();
  const int infinity = 0x7fff >> fraction_bits << fraction_bits;
  const auto widen = [](int bits) {
    return static_cast<float>(std::bit_cast<Half>(static_cast<uint16_t>(bits)));
  };
  for (const int sign_bit : {0, 0x8000}) {
    const float sign = sign_bit == 0 ? 1 : -1;
    const auto narrow = [&](float magnitude) { return Half(sign * magnitude).bits ^ sign_bit; };
    for (int bits = 0; bits < infinity; ++bits) {
      const auto value = static_cast<float>(Decode(bits, fraction_bits));
      const auto tie = static_cast<float>((value + Decode(bits + 1, fraction_bits)) / 2);
      ASSERT_EQ(std::bit_cast<uint32_t>(widen(bits | sign_bit)),
                std::bit_cast<uint32_t>(sign * value));
      ASSERT_EQ(narrow(value), bits);
      ASSERT_EQ(narrow(std::nextafter(tie, 0.0F)), bits);
      ASSERT_EQ(narrow(tie), bits + bits % 2);
      ASSERT_EQ(narrow(std::nextafter(tie, kInf)), bits + 1);
    }
    EXPECT_EQ(widen(infinity | sign_bit), sign * kInf);
    EXPECT_EQ(narrow(kInf), infinity);
    EXPECT_EQ(narrow(std::numeric_limits<float>::max()), infinity);
    for (int bits = infinity + 1; bits <= 0x7fff; ++bits) {
      ASSERT_TRUE(std::isnan(widen(bits | sign_bit)));
    }
  }
  // Plain rounding would turn the first into infinity and the second into zero.
  for (const uint32_t nan : {0x7f800001U, 0xffffffffU, 0x7fc00000U}) {
    EXPECT_TRUE(std::isnan(static_cast<float>(Half(std::bit_cast<float>(nan)))));
  }
}

TEST(Half, Float16RoundTripsAndTiesGoToEven) { CheckEveryValue<Float16>(10); }
TEST(Half, BFloat16RoundTripsAndTiesGoToEven) { CheckEveryValue<BFloat16>(7); }

TEST(Shape, SizesAreChecked) {
  constexpr int64_t kHuge = int64_t{1} << 32;
  EXPECT_EQ(CheckedNumel({}), 1);
  EXPECT_EQ(CheckedNumel(Dims(kMaxRank, 1)), 1);
  EXPECT_THROW(CheckedNumel(Dims(kMaxRank + 1, 1)), Error);
  EXPECT_THROW(CheckedNumel({2, -1}), Error);
  EXPECT_THROW(CheckedNumel({kHuge, 0, kHuge}), Error);
  EXPECT_EQ(CheckedExtent({2, 3}, {10, 2}), 15);
  EXPECT_EQ(CheckedExtent({2, 0}, {10, 2}), 0);
  EXPECT_THROW(CheckedExtent({kHuge}, {kHuge}), Error);
}

TEST(Shape, DimensionsWrap) {
  EXPECT_EQ(WrapDim(-1, 0), 0);
  EXPECT_THROW(WrapDim(-4, 3), Error);
  EXPECT_EQ(ToDimMask({0, -1}, kMaxRank), Bit(0) | Bit(63));
  EXPECT_THROW(ToDimMask({2, -1}, 3), Error);
}

TEST(Shape, Broadcasts) {
  EXPECT_EQ(BroadcastShapes({3, 1}, {2, 1, 0}), (Dims{2, 3, 0}));
  EXPECT_THROW(BroadcastShapes({2}, {0}), Error);
  EXPECT_TRUE(IsBroadcastableTo({3, 1}, {2, 3, 4}));
  EXPECT_FALSE(IsBroadcastableTo({1, 3}, {3}));
  EXPECT_EQ(BroadcastStrides({3, 1}, {5, 1}, {2, 3, 4}), (Dims{0, 5, 0}));
}

TEST(Shape, KnowsChannelsLast) {
  const Dims shape{2, 3, 4, 5};
  const Dims strides = StridesFor(shape, MemoryFormat::kChannelsLast);
  EXPECT_EQ(strides, (Dims{60, 1, 15, 3}));
  EXPECT_EQ(SuggestedFormat(shape, strides), MemoryFormat::kChannelsLast);
  EXPECT_EQ(SuggestedFormat(shape, ContiguousStrides(shape)), MemoryFormat::kContiguous);
  EXPECT_THROW(StridesFor({2, 3}, MemoryFormat::kChannelsLast), Error);
}

// Where each element lies, in row-major order.
std::vector<int64_t> Offsets(const Dims& shape, const Dims& strides) {
  std::vector<int64_t> offsets(Product(shape));
  for (int64_t i = 0; i < std::ssize(offsets); ++i) {
    for (int64_t d = shape.ssize() - 1, rest = i; d >= 0; rest /= shape[d--]) {
      offsets[i] += rest % shape[d] * strides[d];
    }
  }
  return offsets;
}

TEST(Shape, LayoutQuestionsAgreeWithListingTheOffsets) {
  for (const Dims& shape : {Dims{2, 3, 2}, Dims{3, 1, 4}, Dims{1, 6, 2}}) {
    for (int64_t code = 0; code < 1000; ++code) {
      const Dims strides{code / 100, code / 10 % 10, code % 10};
      SCOPED_TRACE(Join({shape, " with strides ", strides}));
      const std::vector<int64_t> offsets = Offsets(shape, strides);
      std::vector<int64_t> sorted = offsets;
      std::ranges::sort(sorted);
      ASSERT_EQ(IsContiguous(shape, strides), offsets == Offsets({12}, {1}));
      ASSERT_EQ(IsDense(shape, strides), sorted == Offsets({12}, {1}));
      ASSERT_EQ(OverlapsItself(shape, strides), std::ranges::adjacent_find(sorted) != sorted.end());
      for (const int64_t columns : {1, 2, 3, 4, 6}) {
        const Dims matrix{12 / columns, columns};
        const bool viewable = Offsets(matrix, {offsets[columns], offsets[1]}) == offsets;
        const std::optional<Dims> found = ReshapedStrides(shape, strides, matrix);
        ASSERT_EQ(found.has_value(), viewable) << columns;
        ASSERT_TRUE(!found || Offsets(matrix, *found) == offsets) << columns;
      }
    }
  }
}

}  // namespace
}  // namespace oneflow
