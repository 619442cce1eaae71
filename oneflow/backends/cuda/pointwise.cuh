#pragma once

#include "oneflow/backends/cuda/elements.cuh"
#include "oneflow/backends/cuda/launch.cuh"
#include "oneflow/backends/cuda/number.cuh"
#include "oneflow/dispatch/pointwise_functors.h"

// The kernels of the pointwise functors. Several files each instantiate a share, to build in
// parallel.
namespace oneflow::cuda {

using pointwise::kNumSlots;

// The result is operand 0 of a walk, and slot i is operand 1 + i.
using PointwiseWalk = Walk<1 + kNumSlots>;

struct PointwiseOperands {
  int64_t numbers[kNumSlots];  // Elements of the compute dtype.
  DType dtypes[kNumSlots];
  unsigned tensors;  // The slots that are not numbers. One bit each.
  unsigned uniform;  // Those of them that have one element.
  DType result;
  DType out;
  FaultSink faults;
};

struct PointwiseKernels {
  // For flat arrays that compute in float32. The walk's count is a multiple of four.
  void (*quads)(PointwiseWalk, PointwiseOperands);
  // For any strides and dtypes, by ComputeIndex.
  std::array<void (*)(PointwiseWalk, PointwiseOperands), 4> walked;
};

void RegisterPointwise(size_t functor, int variant, const PointwiseKernels& kernels);

template <class Functor, int kVariant>
inline constexpr unsigned kReadSlots =
    kVariant == 0 ? (1U << Functor::kSpec.arity) - 1
                  : Functor::kSpec.grads[kVariant == 0 ? 0 : kVariant - 1] | pointwise::kOnlyG;

template <class Functor>
inline constexpr bool kDivides =
    Functor::kSpec.name.ends_with("_divide") || Functor::kSpec.name == "fmod" ||
    Functor::kSpec.name == "remainder";

template <class T>
__device__ T NumberFromWord(int64_t word) {
  if constexpr (std::is_same_v<T, float>) return __uint_as_float(static_cast<uint32_t>(word));
  if constexpr (std::is_same_v<T, double>) return __longlong_as_double(word);
  return static_cast<T>(word);
}

template <class Functor, int kVariant, class T>
__device__ T Evaluate(const T (&x)[kNumSlots]) {
  using V = Number<T>;
  return V(pointwise::Evaluate<Functor, kVariant, V>({x[0], x[1], x[2], x[3], x[4], x[5]})).raw;
}

template <class Functor, int kVariant>
__global__ void PointwiseQuads(PointwiseWalk walk, PointwiseOperands operands) {
  constexpr unsigned kRead = kReadSlots<Functor, kVariant>;
  const unsigned streams = operands.tensors & ~operands.uniform;
  float fixed[kNumSlots] = {};
#pragma unroll
  for (int slot = 0; slot < kNumSlots; ++slot) {
    if ((kRead >> slot & 1U) == 0) continue;
    const bool loads = (operands.uniform >> slot & 1U) != 0;
    fixed[slot] = loads ? Load<float>(walk.bases[1 + slot], operands.dtypes[slot])
                        : NumberFromWord<float>(operands.numbers[slot]);
  }
  for (int64_t i = FirstItem(); i < walk.count / kQuad; i += ItemStep()) {
    RawQuad raw[kNumSlots] = {};
#pragma unroll
    for (int slot = 0; slot < kNumSlots; ++slot) {
      if (((kRead & streams) >> slot & 1U) != 0)
        raw[slot] = RawQuad::Fetch(walk.bases[1 + slot], operands.dtypes[slot], i);
    }
    float x[kQuad][kNumSlots] = {};
#pragma unroll
    for (int slot = 0; slot < kNumSlots; ++slot) {
      if ((kRead >> slot & 1U) == 0) continue;
      const Quad quad = (streams >> slot & 1U) != 0
                            ? raw[slot].Decode(operands.dtypes[slot])
                            : Quad{{fixed[slot], fixed[slot], fixed[slot], fixed[slot]}};
#pragma unroll
      for (int lane = 0; lane < kQuad; ++lane) x[lane][slot] = quad.at[lane];
    }
    Quad result;
#pragma unroll
    for (int lane = 0; lane < kQuad; ++lane) result.at[lane] = Evaluate<Functor, kVariant>(x[lane]);
    StoreQuad(walk.bases[0], operands.out, i, result);
  }
}

// Out of line, since there are hundreds of kernels, and each would have a copy for each operand.
template <class T>
__device__ __noinline__ T LoadAny(const void* address, DType dtype) {
  return Load<T>(address, dtype);
}
template <class T>
__device__ __noinline__ void StoreAny(void* address, DType result, DType out, T value) {
  // A result that is written to a wider tensor is first rounded, or wrapped, to its own type.
  Store(address, out, result == out ? value : RoundedTo(result, value));
}

template <class Functor, int kVariant, class T>
__global__ void PointwiseWalked(PointwiseWalk walk, PointwiseOperands operands) {
  using Carrier = std::conditional_t<std::is_same_v<T, bool>, int64_t, T>;
  constexpr unsigned kRead = kReadSlots<Functor, kVariant>;
  for (int64_t i = FirstItem(); i < walk.count; i += ItemStep()) {
    const auto at = walk.At(i);
    T x[kNumSlots] = {};
#pragma unroll
    for (int slot = 0; slot < kNumSlots; ++slot) {
      if ((kRead >> slot & 1U) == 0) continue;
      if ((operands.tensors >> slot & 1U) == 0) {
        x[slot] = NumberFromWord<T>(operands.numbers[slot]);
      } else if (std::is_same_v<T, float> && operands.dtypes[slot] == DType::kFloat32) {
        x[slot] = *reinterpret_cast<const T*>(at.of[1 + slot]);
      } else {
        x[slot] = static_cast<T>(LoadAny<Carrier>(at.of[1 + slot], operands.dtypes[slot]));
      }
    }
    if constexpr (std::is_same_v<T, int64_t> && kDivides<Functor>) {
      if (x[1] == 0) operands.faults.Report(FaultCode::kZeroDivision);
    }
    StoreAny<Carrier>(at.of[0], operands.result, operands.out, Evaluate<Functor, kVariant>(x));
  }
}

template <class Functor, int kVariant>
void RegisterVariant(size_t index) {
  constexpr pointwise::Spec kSpec = Functor::kSpec;
  if constexpr (kVariant == 0 || kSpec.HasGradKernel(kVariant == 0 ? 0 : kVariant - 1)) {
    PointwiseKernels kernels{};
    if constexpr (HasFloats(kSpec.domain)) {
      kernels.quads = PointwiseQuads<Functor, kVariant>;
      kernels.walked[ComputeIndex(DType::kFloat32)] = PointwiseWalked<Functor, kVariant, float>;
      kernels.walked[ComputeIndex(DType::kFloat64)] = PointwiseWalked<Functor, kVariant, double>;
    }
    if constexpr (kVariant == 0 && HasIntegers(kSpec.domain))
      kernels.walked[ComputeIndex(DType::kInt64)] = PointwiseWalked<Functor, 0, int64_t>;
    if constexpr (kVariant == 0 && HasBool(kSpec.domain))
      kernels.walked[ComputeIndex(DType::kBool)] = PointwiseWalked<Functor, 0, bool>;
    RegisterPointwise(index, kVariant, kernels);
  }
}

inline constexpr size_t kPointwiseShares = 4;

template <size_t kShare, class Functor, size_t kIndex, int... kVariants>
void RegisterIfInShare(std::integer_sequence<int, kVariants...>) {
  if constexpr (kIndex % kPointwiseShares == kShare)
    (RegisterVariant<Functor, kVariants>(kIndex), ...);
}

template <size_t kShare, class... Functors, size_t... kIndices>
void RegisterFunctors(pointwise::FunctorList<Functors...>, std::index_sequence<kIndices...>) {
  (RegisterIfInShare<kShare, Functors, kIndices>(
       std::make_integer_sequence<int, pointwise::kNumVariants>()),
   ...);
}

template <size_t kShare>
bool RegisterPointwiseShare() {
  RegisterFunctors<kShare>(pointwise::AllFunctors{},
                           std::make_index_sequence<pointwise::AllFunctors::kSize>());
  return true;
}

}  // namespace oneflow::cuda
