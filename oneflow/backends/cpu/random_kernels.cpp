#include <algorithm>

#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/backends/cpu/staging.h"
#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/dispatch/pointwise_functors.h"
#include "oneflow/dispatch/random_part.h"

namespace oneflow::cpu {
namespace {

// The words of `count` elements of a part, which need not start at a block of four.
void WordsOfPart(uint32_t* words, RandomKey key, const RandomPart& part, int64_t begin,
                 int64_t count, int64_t words_each) {
  std::array<uint32_t, 8 * kTileElements> blocks;
  for (const int64_t end = begin + count; begin < end;) {
    const int64_t length = std::min(end - begin, part.run - begin % part.run);
    const int64_t first = part.PositionOf(begin) * words_each;
    ActiveRandomLoops().philox(blocks.data(), key, first / 4,
                               CeilDiv(first % 4 + length * words_each, 4));
    words = std::copy_n(blocks.data() + first % 4, length * words_each, words);
    begin += length;
  }
}

// Element i of the result is made from the `words_each` Philox words from i * words_each on. Every
// back end must keep to this, and to the transforms below, to give the same values.
template <class T>
void Generate(const KernelCall& call, int64_t words_each,
              FunctionRef<void(T* values, const uint32_t* words, int64_t count)> transform) {
  const TensorArg& out = call.out[0];
  const int64_t size = SizeOf(out.dtype);
  const CastLoop cast = ActiveCastLoops().Between(kDTypeOf<T>, out.dtype);
  const std::optional<RandomPart> part = RandomPart::Of(call.attrs);
  ParallelFor(CeilDiv(out.numel(), kTileElements), 4, [&](int64_t first_tile, int64_t end_tile) {
    std::array<uint32_t, 4 * kTileElements> words;
    TileBuffer values;
    for (int64_t begin = first_tile * kTileElements; begin < end_tile * kTileElements;
         begin += kTileElements) {
      const int64_t count = std::min(out.numel() - begin, kTileElements);
      if (part) {
        WordsOfPart(words.data(), call.random, *part, begin, count, words_each);
      } else {
        ActiveRandomLoops().philox(words.data(), call.random, begin * words_each / 4,
                                   CeilDiv(count * words_each, 4));
      }
      transform(reinterpret_cast<T*>(values.bytes), words.data(), count);
      cast({out.data + begin * size, 0, size}, values.AsTile(kDTypeOf<T>, count), 1, count);
    }
  });
}

uint64_t TwoWords(const uint32_t* words) { return uint64_t{words[1]} << 32 | words[0]; }

// In [0, 1), from one word for a float and two for a double.
template <class T>
T Unit(const uint32_t* words) {
  if constexpr (std::is_same_v<T, float>) {
    return static_cast<float>(static_cast<int32_t>(words[0] >> 8)) * 0x1p-24F;
  } else {
    return static_cast<double>(static_cast<int64_t>(TwoWords(words) >> 11)) * 0x1p-53;
  }
}

template <class T>
constexpr int64_t kWordsPerUnit = sizeof(T) / sizeof(uint32_t);

template <class T>
void Uniform(const KernelCall& call, const RandomAttrs& attrs) {
  const DType dtype = attrs.dtype;
  const T low = attrs.a.To<T>();
  const T high = attrs.b.RoundedTo(dtype).To<T>();
  Generate<T>(call, kWordsPerUnit<T>, [&](T* values, const uint32_t* words, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      T value = low + (high - low) * Unit<T>(words + i * kWordsPerUnit<T>);
      if (IsHalf(dtype)) value = Scalar(value).RoundedTo(dtype).To<T>();
      // Rounding can reach the upper bound, which is excluded.
      values[i] = value < high ? value : low;
    }
  });
}

template <class T>
void Normal(const KernelCall& call, const RandomAttrs& attrs) {
  constexpr size_t kFunctor = pointwise::AllFunctors::IndexOf("normal_from_uniform");
  const PointwiseLoop loop =
      ActivePointwiseLoops().functors[kFunctor][0][ComputeIndex(kDTypeOf<T>)];
  std::array<T, kVectorBytes / sizeof(T)> mean;
  std::array<T, kVectorBytes / sizeof(T)> deviation;
  mean.fill(attrs.a.To<T>());
  deviation.fill(attrs.b.To<T>());
  const auto bytes = [](auto* pointer) { return reinterpret_cast<std::byte*>(pointer); };
  Generate<T>(call, 2 * kWordsPerUnit<T>, [&](T* values, const uint32_t* words, int64_t count) {
    std::array<T, kTileElements> angles;
    for (int64_t i = 0; i < count; ++i) {
      values[i] = Unit<T>(words + 2 * i * kWordsPerUnit<T>);
      angles[i] = Unit<T>(words + (2 * i + 1) * kWordsPerUnit<T>);
    }
    const std::byte* unused = bytes(&mean);
    loop(bytes(values),
         {{bytes(values), bytes(&angles), bytes(&mean), bytes(&deviation), unused, unused}, ~3U},
         count);
  });
}

void Integers(const KernelCall& call, const RandomAttrs& attrs) {
  const auto low = attrs.a.To<int64_t>();
  const unsigned __int128 range =
      static_cast<unsigned __int128>(static_cast<uint64_t>(attrs.b.To<int64_t>() - low)) + 1;
  Generate<int64_t>(call, 2, [&](int64_t* values, const uint32_t* words, int64_t count) {
    for (int64_t i = 0; i < count; ++i)
      values[i] = low + static_cast<int64_t>(TwoWords(words + 2 * i) * range >> 64);
  });
}

void Bernoulli(const KernelCall& call, const RandomAttrs& attrs) {
  const auto p = attrs.a.To<float>();
  Generate<float>(call, 1, [&](float* values, const uint32_t* words, int64_t count) {
    for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(Unit<float>(words + i) < p);
  });
}

void Random(const KernelCall& call) {
  const auto attrs = call.attrs.As<RandomAttrs>();
  switch (attrs.distribution.get()) {
    case Distribution::kUniform:
      return VisitFloatType(attrs.dtype, [&]<class T>(T) { Uniform<T>(call, attrs); });
    case Distribution::kNormal:
      return VisitFloatType(attrs.dtype, [&]<class T>(T) { Normal<T>(call, attrs); });
    case Distribution::kInteger:
      return Integers(call, attrs);
    case Distribution::kBernoulli:
      return Bernoulli(call, attrs);
  }
}

const CpuKernel kRandom("random", Random);

}  // namespace
}  // namespace oneflow::cpu
