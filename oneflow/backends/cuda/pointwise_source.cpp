#include "oneflow/backends/cuda/pointwise_source.h"

#include "oneflow/dispatch/pointwise_functors.h"

namespace oneflow::cuda {
namespace {

using pointwise::Instruction;

// A value or mask of the math vocabulary, as the text that computes it with number.cuh.
struct Formula {
  Formula() = default;
  explicit Formula(std::string text) : text(std::move(text)) {}
  // By its bits, which is exact and covers the infinities.
  Formula(double literal)
      : text(Join({"V(__longlong_as_double(", std::bit_cast<int64_t>(literal), "LL))"})) {}

  std::string text;
};

#define ONEFLOW_INFIX(op)                                            \
  Formula operator op(const Formula& a, const Formula& b) {          \
    return Formula(Join({"(", a.text, " ", #op, " ", b.text, ")"})); \
  }
#define ONEFLOW_PREFIX(name, spelling) \
  Formula name(const Formula& a) { return Formula(Join({"(", spelling, "(", a.text, "))"})); }
#define ONEFLOW_UNARY(name) ONEFLOW_PREFIX(name, #name)
#define ONEFLOW_BINARY(name)                                       \
  Formula name(const Formula& a, const Formula& b) {               \
    return Formula(Join({#name, "(", a.text, ", ", b.text, ")"})); \
  }
// clang-format off
ONEFLOW_INFIX(+) ONEFLOW_INFIX(-) ONEFLOW_INFIX(*) ONEFLOW_INFIX(/) ONEFLOW_INFIX(&) ONEFLOW_INFIX(|)
ONEFLOW_INFIX(^) ONEFLOW_INFIX(==) ONEFLOW_INFIX(!=) ONEFLOW_INFIX(<) ONEFLOW_INFIX(<=)
ONEFLOW_INFIX(>) ONEFLOW_INFIX(>=) ONEFLOW_PREFIX(operator-, "-") ONEFLOW_PREFIX(operator!, "!")
ONEFLOW_UNARY(IsNan) ONEFLOW_UNARY(Abs) ONEFLOW_UNARY(Floor) ONEFLOW_UNARY(Ceil) ONEFLOW_UNARY(Trunc)
ONEFLOW_UNARY(Round) ONEFLOW_UNARY(Sqrt) ONEFLOW_UNARY(Exp) ONEFLOW_UNARY(Exp2) ONEFLOW_UNARY(Expm1)
ONEFLOW_UNARY(Log) ONEFLOW_UNARY(Log2) ONEFLOW_UNARY(Log10) ONEFLOW_UNARY(Log1p) ONEFLOW_UNARY(Sin)
ONEFLOW_UNARY(Cos) ONEFLOW_UNARY(Tan) ONEFLOW_UNARY(Asin) ONEFLOW_UNARY(Acos) ONEFLOW_UNARY(Atan)
ONEFLOW_UNARY(Sinh) ONEFLOW_UNARY(Cosh) ONEFLOW_UNARY(Tanh) ONEFLOW_UNARY(Erf) ONEFLOW_UNARY(ErfInv)
ONEFLOW_UNARY(Asinh) ONEFLOW_UNARY(Acosh) ONEFLOW_UNARY(Atanh) ONEFLOW_UNARY(Erfc)
ONEFLOW_BINARY(Atan2) ONEFLOW_BINARY(Fmod) ONEFLOW_BINARY(Pow) ONEFLOW_BINARY(Hypot)
ONEFLOW_BINARY(CopySign)
#undef ONEFLOW_INFIX
#undef ONEFLOW_PREFIX
#undef ONEFLOW_UNARY
#undef ONEFLOW_BINARY

Formula Select(const Formula& mask, const Formula& a, const Formula& b) {
  return Formula(Join({"Select(", mask.text, ", ", a.text, ", ", b.text, ")"}));
}
// clang-format on

using Slots = pointwise::Values<Formula>;
using Writer = Formula (*)(const Slots&);

template <class Functor, int kVariant>
constexpr Writer WriterOf() {
  constexpr pointwise::Spec kSpec = Functor::kSpec;
  if constexpr (HasFloats(kSpec.domain) &&
                (kVariant == 0 || kSpec.HasGradKernel(kVariant == 0 ? 0 : kVariant - 1))) {
    return [](const Slots& slots) { return pointwise::Evaluate<Functor, kVariant>(slots); };
  } else {
    return nullptr;
  }
}

template <class Functor, int... kVariants>
constexpr auto WritersOf(std::integer_sequence<int, kVariants...>) {
  return std::array{WriterOf<Functor, kVariants>()...};
}

template <class... Functors>
constexpr auto AllWriters(pointwise::FunctorList<Functors...>) {
  return std::array{
      WritersOf<Functors>(std::make_integer_sequence<int, pointwise::kNumVariants>())...};
}

std::string Spelled(DType dtype) { return Join({"DType(", static_cast<int>(dtype), ")"}); }

// The function from one element of each input to one of each output. Both lie in `x`, by operand.
std::string Computation(const FusedGroup& group, DType compute) {
  static constexpr auto kWriters = AllWriters(pointwise::AllFunctors{});
  std::string code = "__device__ __forceinline__ void Compute(T* x, const Numbers& numbers) {\n";
  int64_t value = 0;
  for (size_t k = group.num_outputs; k < group.dtypes.size(); ++k)
    code += Join({"  const V v", value++, " = x[", k, "];\n"});
  for (size_t i = 0; i < group.instructions.size(); ++i, ++value) {
    const Instruction& step = group.instructions[i];
    const auto slot = [&](int index) {
      if (step.sources[index] != Instruction::kNone)
        return Formula(Join({"v", step.sources[index]}));
      if (index >= pointwise::kMaxOperands) return Formula(0);
      return Formula(
          Join({std::string_view(compute == DType::kFloat64 ? "V(__longlong_as_double("
                                                            : "V(__uint_as_float(unsigned("),
                "numbers.at[", i * pointwise::kMaxOperands + index,
                std::string_view(compute == DType::kFloat64 ? "]))" : "])))")}));
    };
    const Formula formula = kWriters[step.functor][step.variant](
        {slot(0), slot(1), slot(2), slot(3), slot(4), slot(5)});
    // Later steps must see a half as it would have been stored.
    code += Join({"  const V v", value, " = RoundedTo(",
                  Spelled(static_cast<DType>(step.attrs.result_dtype)), ", V(", formula.text,
                  ").raw);\n"});
    if (step.output != Instruction::kNone)
      code += Join({"  x[", step.output, "] = v", value, ".raw;\n"});
  }
  return code + "}\n";
}

std::string KernelAround(std::string_view name, const FusedGroup& group, const std::string& body) {
  return Join({"extern \"C\" __global__ void __launch_bounds__(256) ", name, "(Walk<",
               group.walk_operands, "> walk, Numbers numbers) {\n",
               "  for (int64_t i = FirstItem(); i < walk.count; i += ItemStep()) {\n",
               "    const auto at = walk.At(i);\n", body, "  }\n}\n"});
}

// In both kernels all loads come before all stores, since an output may lie on an input.
std::string WalkedBody(const FusedGroup& group) {
  std::string loads = Join({"    T x[", group.dtypes.size(), "];\n"});
  std::string stores;
  for (size_t k = 0; k < group.dtypes.size(); ++k) {
    const std::string place = Join({"at.of[", k, "], ", Spelled(group.dtypes[k])});
    if (k < group.num_outputs) {
      stores += Join({"    Store(", place, ", x[", k, "]);\n"});
    } else {
      loads += Join({"    x[", k, "] = Load<T>(", place, ");\n"});
    }
  }
  return loads + "    Compute(x, numbers);\n" + stores;
}

std::string QuadsBody(const FusedGroup& group) {
  std::string loads;
  std::string before;
  std::string after;
  std::string stores;
  for (size_t k = 0; k < group.dtypes.size(); ++k) {
    const std::string place = Join({"at.of[", k, "], ", Spelled(group.dtypes[k])});
    if (k < group.num_outputs) {
      loads += Join({"    Quad q", k, ";\n"});
      after += Join({"      q", k, ".at[lane] = x[", k, "];\n"});
      stores += Join({"    StoreQuad(", place, ", 0, q", k, ");\n"});
    } else if (Contains(group.repeated, static_cast<int64_t>(k))) {
      loads += Join({"    const T q", k, " = Load<T>(", place, ");\n"});
      before += Join({"      x[", k, "] = q", k, ";\n"});
    } else {
      loads += Join({"    const Quad q", k, " = LoadQuad(", place, ", 0);\n"});
      before += Join({"      x[", k, "] = q", k, ".at[lane];\n"});
    }
  }
  return Join({loads, "#pragma unroll\n    for (int lane = 0; lane < kQuad; ++lane) {\n      T x[",
               group.dtypes.size(), "];\n", before, "      Compute(x, numbers);\n", after,
               "    }\n", stores});
}

}  // namespace

std::string SourceOf(const FusedGroup& group) {
  const auto compute = static_cast<DType>(group.instructions[0].attrs.compute_dtype);
  return Join({"namespace oneflow::cuda {\nusing T = ",
               std::string_view(compute == DType::kFloat64 ? "double" : "float"),
               ";\nusing V = Number<T>;\n", "struct Numbers { int64_t at[",
               group.instructions.size() * pointwise::kMaxOperands, "]; };\n",
               Computation(group, compute), KernelAround("Walked", group, WalkedBody(group)),
               group.has_quads ? KernelAround("Quads", group, QuadsBody(group)) : "", "}\n"});
}

}  // namespace oneflow::cuda
