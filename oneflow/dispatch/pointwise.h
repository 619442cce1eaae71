#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

// How a pointwise functor is declared. The functors themselves are in pointwise_functors.h.
//
// Note [Math vocabulary]: a functor is written once, as templates over a value type V, and is
// instantiated for SIMD vectors, for single integers, and for whole tensors. The first two make
// the kernels; the last makes the differentiable form of each gradient. A V offers arithmetic with
// itself and with literals; comparisons, which give a mask with & | ^ and !; Select(mask, V, V);
// and free functions such as Exp, Abs and Fmod.
namespace oneflow::pointwise {

inline constexpr int kMaxOperands = 4;
// A kernel's slots: the operands, then for a gradient the op's result and the incoming gradient.
inline constexpr int kResultSlot = kMaxOperands;
inline constexpr int kGradSlot = kMaxOperands + 1;
inline constexpr int kNumSlots = kMaxOperands + 2;

template <class V>
struct Values {
  V a, b, c, d;
  V y;
  V g;
};

// What the gradient of one operand reads. 0: the gradient is zero.
using Reads = uint8_t;
inline constexpr Reads kA = 1, kB = 2, kC = 4, kD = 8;
inline constexpr Reads kY = 1 << kResultSlot;
inline constexpr Reads kOnlyG = 1 << kGradSlot;
// The incoming gradient is passed on as it is, and needs no function.
inline constexpr Reads kPass = 1 << kNumSlots;

enum Domain : uint8_t {
  kAny,
  kNumbers,   // Not bool.
  kToFloat,   // Integers and bools become the default float type.
  kFloats,    // Floating point only.
  kBits,      // Integers and bool.
  kIntegers,  // Integers only.
};

constexpr bool HasFloats(Domain domain) { return domain != kBits && domain != kIntegers; }
constexpr bool HasIntegers(Domain domain) { return domain != kToFloat && domain != kFloats; }
constexpr bool HasBool(Domain domain) { return domain == kAny || domain == kBits; }

struct Spec {
  std::string_view name;
  int arity;
  Domain domain;
  std::array<Reads, kMaxOperands> grads{};
  // How many of the last operands take no part in choosing the dtype, like a slope or a mask.
  int parameters = 0;
  // The result is bool.
  bool predicate = false;
  // The operand whose strides the result follows first.
  int leader = 0;

  constexpr bool HasGradKernel(int operand) const {
    return grads[operand] != 0 && grads[operand] != kPass;
  }
};

constexpr Spec Predicate(std::string_view name, int arity) {
  return {name, arity, kAny, {}, 0, true};
}

// A functor has up to five kernels: its value, and the gradient of each operand.
inline constexpr int kNumVariants = 1 + kMaxOperands;

template <class Functor, int kVariant, class V>
constexpr auto Evaluate(const Values<V>& values) {
  if constexpr (kVariant == 0) {
    return Functor::Value(values);
  } else if constexpr (kVariant == 1) {
    return Functor::GradA(values);
  } else if constexpr (kVariant == 2) {
    return Functor::GradB(values);
  } else if constexpr (kVariant == 3) {
    return Functor::GradC(values);
  } else {
    return Functor::GradD(values);
  }
}

// The name of a variant's op, and of its kernel.
inline std::string VariantName(const Spec& spec, int64_t variant) {
  constexpr std::array<std::string_view, kNumVariants> kSuffixes = {"", "_grad_a", "_grad_b",
                                                                    "_grad_c", "_grad_d"};
  return std::string(spec.name).append(kSuffixes[variant]);
}

// The inputs of a pointwise op are its slots. A Python number leaves its slot's input absent and
// is held here, so that it costs no tensor.
struct PointwiseAttrs {
  int64_t compute_dtype;
  int64_t result_dtype;
  uint64_t scalar_slots;                        // One bit each.
  std::array<int64_t, kMaxOperands> scalars{};  // Each an element of the compute dtype.
};

template <class... Functors>
struct FunctorList {
  static constexpr size_t kSize = sizeof...(Functors);
  static constexpr std::array<Spec, kSize> kSpecs = {Functors::kSpec...};

  static consteval size_t IndexOf(std::string_view name) {
    size_t index = 0;
    while (kSpecs.at(index).name != name) ++index;
    return index;
  }
};

}  // namespace oneflow::pointwise
