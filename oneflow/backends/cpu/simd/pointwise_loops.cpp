#include <utility>

#include "oneflow/backends/cpu/loops.h"
#include "oneflow/backends/cpu/simd/integer_math.h"
#include "oneflow/backends/cpu/simd/vector_math.h"
#include "oneflow/dispatch/pointwise_functors.h"

namespace oneflow::cpu::ONEFLOW_ISA {
namespace {

using pointwise::kNumSlots;

// Runs the last, partial vector through the loop as a whole one, so that no loop has two bodies.
[[gnu::noinline]] void RunPadded(PointwiseLoop loop, std::byte* out, PointwiseSlots slots,
                                 int64_t done_bytes, int64_t rest_bytes, int64_t lanes) {
  alignas(kVectorBytes) std::byte padded[kNumSlots + 1][kVectorBytes];
  for (int slot = 0; slot < kNumSlots; ++slot) {
    if (((slots.constant >> slot) & 1U) != 0) continue;
    // In every type these bytes are an ordinary number other than zero.
    std::memset(padded[slot], 0x3f, kVectorBytes);
    std::memcpy(padded[slot], slots.data[slot] + done_bytes, rest_bytes);
    slots.data[slot] = padded[slot];
  }
  loop(padded[kNumSlots], slots, lanes);
  std::memcpy(out + done_bytes, padded[kNumSlots], rest_bytes);
}

template <class Functor, int kVariant, class T>
[[gnu::flatten]] void Loop(std::byte* out, const PointwiseSlots& given, int64_t count) {
  constexpr bool kFloat = std::is_floating_point_v<T>;
  constexpr int64_t kSize = sizeof(T);
  using V = std::conditional_t<kFloat, Vector<T>, Integer<T>>;
  constexpr int64_t kStep = V::kLanes;

  const PointwiseSlots slots = given;
  int64_t i = 0;
  for (; i + kStep <= count; i += kStep) {
    // Masking the index keeps a constant slot in place, without a loop for each combination.
    const auto at = [&](int slot) {
      return reinterpret_cast<const T*>(slots.data[slot]) +
             (i & (int64_t{(slots.constant >> slot) & 1} - 1));
    };
    const auto evaluate = [&](const auto& load) {
      return V(pointwise::Evaluate<Functor, kVariant, V>(
          {load(0), load(1), load(2), load(3), load(4), load(5)}));
    };
    if constexpr (kFloat) {
      evaluate([&](int slot) { return V::Load(at(slot)); }).Store(reinterpret_cast<T*>(out) + i);
    } else {
      T results[kStep];
#pragma GCC unroll 1
      for (int64_t lane = 0; lane < kStep; ++lane) {
        results[lane] = evaluate([&](int slot) { return V(at(slot)[lane]); }).raw;
      }
      std::memcpy(out + i * kSize, results, sizeof(results));
    }
  }
  if (i < count)
    RunPadded(Loop<Functor, kVariant, T>, out, given, i * kSize, (count - i) * kSize, kStep);
}

template <class Functor, int kVariant>
constexpr PointwiseLoopSet LoopsOfVariant() {
  constexpr pointwise::Spec kSpec = Functor::kSpec;
  PointwiseLoopSet loops{};
  if constexpr (HasFloats(kSpec.domain) && (kVariant == 0 || kSpec.HasGradKernel(kVariant - 1))) {
    loops[ComputeIndex(DType::kFloat32)] = Loop<Functor, kVariant, float>;
    loops[ComputeIndex(DType::kFloat64)] = Loop<Functor, kVariant, double>;
  }
  if constexpr (kVariant == 0 && HasIntegers(kSpec.domain)) {
    loops[ComputeIndex(DType::kInt64)] = Loop<Functor, 0, int64_t>;
  }
  if constexpr (kVariant == 0 && HasBool(kSpec.domain)) {
    loops[ComputeIndex(DType::kBool)] = Loop<Functor, 0, uint8_t>;
  }
  return loops;
}

template <class Functor, int... kVariants>
constexpr auto LoopsOfFunctor(std::integer_sequence<int, kVariants...>) {
  return std::array{LoopsOfVariant<Functor, kVariants>()...};
}

template <class... Functors>
constexpr auto LoopsOfAll(pointwise::FunctorList<Functors...>) {
  return std::array{
      LoopsOfFunctor<Functors>(std::make_integer_sequence<int, pointwise::kNumVariants>())...};
}

constexpr auto kLoops = LoopsOfAll(pointwise::AllFunctors{});

}  // namespace

constinit const PointwiseLoops kPointwiseLoops{kLoops.data()};

}  // namespace oneflow::cpu::ONEFLOW_ISA
