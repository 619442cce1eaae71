#include "oneflow/backends/cuda/arrays.cuh"
#include "oneflow/backends/cuda/pointwise.cuh"
#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/dispatch/random_part.h"

// The words and transforms are those of the CPU's kernel, so a key gives the same values on both.
namespace oneflow::cuda {
namespace {

constexpr int kBlockWords = 4;

__device__ Pack<uint32_t, kBlockWords> WordsAt(RandomKey key, uint64_t position) {
  const std::array<uint32_t, kBlockWords> words = Philox(key, position);
  return {{words[0], words[1], words[2], words[3]}};
}

__device__ uint64_t TwoWords(const uint32_t* words) { return uint64_t{words[1]} << 32 | words[0]; }

template <class T>
constexpr int kWordsPerUnit = sizeof(T) == sizeof(float) ? 1 : 2;

// In [0, 1).
template <class T>
__device__ T Unit(const uint32_t* words) {
  if constexpr (kWordsPerUnit<T> == 1) {
    return static_cast<float>(words[0] >> 8) * 0x1p-24F;
  } else {
    return static_cast<double>(TwoWords(words) >> 11) * 0x1p-53;
  }
}

// Rounded on its own, where a * b + c would be fused.
__device__ float Times(float a, float b) { return __fmul_rn(a, b); }
__device__ double Times(double a, double b) { return __dmul_rn(a, b); }

template <class T>
struct Uniform {
  static constexpr int kWords = kWordsPerUnit<T>;
  __device__ T operator()(const uint32_t* words) const {
    const T value = RoundedTo(dtype, low + Times(high - low, Unit<T>(words)));
    // Rounding can reach the upper bound, which is excluded.
    return value < high ? value : low;
  }

  T low;
  T high;
  DType dtype;
};

template <class T>
struct Normal {
  static constexpr int kWords = 2 * kWordsPerUnit<T>;
  __device__ T operator()(const uint32_t* words) const {
    const T slots[kNumSlots] = {Unit<T>(words), Unit<T>(words + kWords / 2), mean, deviation};
    return Evaluate<pointwise::NormalFromUniform, 0>(slots);
  }

  T mean;
  T deviation;
};

struct Integers {
  static constexpr int kWords = 2;
  __device__ int64_t operator()(const uint32_t* words) const {
    const uint64_t bits = TwoWords(words);
    return static_cast<int64_t>(low + (range == 0 ? bits : __umul64hi(bits, range)));
  }

  uint64_t low;
  uint64_t range;  // 0 for 2^64.
};

struct Bernoulli {
  static constexpr int kWords = 1;
  __device__ float operator()(const uint32_t* words) const {
    return Unit<float>(words) < p ? 1 : 0;
  }

  float p;
};

struct Draw {
  Array out;
  int64_t count;
  bool quads;
  RandomKey key;
  const RandomKey* key_on_device;
};

template <class Transform>
__global__ void Generate(Draw draw, Transform transform) {
  constexpr int kValues = kBlockWords / Transform::kWords;
  const RandomKey key = draw.key_on_device ? *draw.key_on_device : draw.key;
  for (int64_t i = FirstItem(); i * kValues < draw.count; i += ItemStep()) {
    const Pack<uint32_t, kBlockWords> words = WordsAt(key, i);
    Pack<decltype(transform(words.at)), kValues> values;
#pragma unroll
    for (int k = 0; k < kValues; ++k) values.at[k] = transform(words.at + k * Transform::kWords);
    if constexpr (kValues == kQuad) {
      if (draw.quads && (i + 1) * kQuad <= draw.count) {
        draw.out.Set(i, values);
        continue;
      }
    }
#pragma unroll
    for (int k = 0; k < kValues; ++k) {
      if (i * kValues + k < draw.count) draw.out.SetElement(i * kValues + k, values.at[k]);
    }
  }
}

template <class Transform>
__global__ void GeneratePart(Draw draw, RandomPart part, Transform transform) {
  constexpr int kValues = kBlockWords / Transform::kWords;
  const RandomKey key = draw.key_on_device ? *draw.key_on_device : draw.key;
  for (int64_t i = FirstItem(); i < draw.count; i += ItemStep()) {
    const int64_t position = part.PositionOf(i);
    const Pack<uint32_t, kBlockWords> words = WordsAt(key, position / kValues);
#pragma unroll
    for (int k = 0; k < kValues; ++k) {
      if (position % kValues == k)
        draw.out.SetElement(i, transform(words.at + k * Transform::kWords));
    }
  }
}

void Random(const KernelCall& call) {
  const auto attrs = call.attrs.As<RandomAttrs>();
  const Array out = call.out[0];
  const Draw draw{out, call.out[0].numel(), out.MovesInQuads(), call.random, call.random_on_device};
  const auto launch = [&]<class Transform>(const Transform& transform) {
    if (const std::optional<RandomPart> part = RandomPart::Of(call.attrs)) {
      return Launch(call.stream, Grid::For(call.stream, draw.count), GeneratePart<Transform>, draw,
                    *part, transform);
    }
    Launch(call.stream,
           Grid::For(call.stream, CeilDiv(draw.count, kBlockWords / Transform::kWords)),
           Generate<Transform>, draw, transform);
  };
  switch (attrs.distribution.get()) {
    case Distribution::kUniform:
      return VisitFloatType(out.dtype, [&]<class T>(T) {
        launch(Uniform<T>{attrs.a.To<T>(), attrs.b.RoundedTo(out.dtype).To<T>(), out.dtype});
      });
    case Distribution::kNormal:
      return VisitFloatType(
          out.dtype, [&]<class T>(T) { launch(Normal<T>{attrs.a.To<T>(), attrs.b.To<T>()}); });
    case Distribution::kInteger: {
      const auto low = static_cast<uint64_t>(attrs.a.To<int64_t>());
      return launch(Integers{low, static_cast<uint64_t>(attrs.b.To<int64_t>()) - low + 1});
    }
    case Distribution::kBernoulli:
      return launch(Bernoulli{attrs.a.To<float>()});
  }
}

const CudaKernel kRandom("random", Random);

}  // namespace
}  // namespace oneflow::cuda
