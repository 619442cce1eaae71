#include "oneflow/ops/pointwise_formulas.h"

#include "oneflow/dispatch/pointwise_functors.h"
#include "oneflow/ops/pointwise.h"

namespace oneflow::ops {
namespace {

// The math vocabulary on whole tensors; a mask is a bool tensor. See Note [Math vocabulary].
class Term {
 public:
  Term(double literal) : scalar_(literal) {}
  explicit Term(Tensor tensor) : tensor_(std::move(tensor)) {}

  Operand operand() const { return tensor_ ? Operand(tensor_) : Operand(scalar_); }
  const Tensor& tensor() const { return tensor_; }

 private:
  Tensor tensor_;
  Scalar scalar_;
};

[[gnu::noinline]] Term Call(std::string_view name, const Term& a) {
  return Term(CallPointwise(FindPointwise(name), {a.operand()}));
}
[[gnu::noinline]] Term Call(std::string_view name, const Term& a, const Term& b) {
  return Term(CallPointwise(FindPointwise(name), {a.operand(), b.operand()}));
}

Term operator-(const Term& a) { return Call("neg", a); }
Term operator+(const Term& a, const Term& b) { return Call("add", a, b); }
Term operator-(const Term& a, const Term& b) { return Call("sub", a, b); }
Term operator*(const Term& a, const Term& b) { return Call("mul", a, b); }
Term operator/(const Term& a, const Term& b) { return Call("true_divide", a, b); }
Term operator==(const Term& a, const Term& b) { return Call("eq", a, b); }
Term operator!=(const Term& a, const Term& b) { return Call("ne", a, b); }
Term operator<(const Term& a, const Term& b) { return Call("lt", a, b); }
Term operator<=(const Term& a, const Term& b) { return Call("le", a, b); }
Term operator>(const Term& a, const Term& b) { return Call("gt", a, b); }
Term operator>=(const Term& a, const Term& b) { return Call("ge", a, b); }
Term operator&(const Term& a, const Term& b) { return Call("logical_and", a, b); }
Term operator|(const Term& a, const Term& b) { return Call("logical_or", a, b); }
Term operator^(const Term& a, const Term& b) { return Call("logical_xor", a, b); }
Term Abs(const Term& a) { return Call("abs", a); }
Term Cos(const Term& a) { return Call("cos", a); }
Term Cosh(const Term& a) { return Call("cosh", a); }
Term Erf(const Term& a) { return Call("erf", a); }
Term Exp(const Term& a) { return Call("exp", a); }
Term Fmod(const Term& a, const Term& b) { return Call("fmod", a, b); }
Term Log(const Term& a) { return Call("log", a); }
Term Log1p(const Term& a) { return Call("log1p", a); }
Term Pow(const Term& a, const Term& b) { return Call("pow", a, b); }
Term Round(const Term& a) { return Call("round", a); }
Term Sin(const Term& a) { return Call("sin", a); }
Term Sinh(const Term& a) { return Call("sinh", a); }
Term Sqrt(const Term& a) { return Call("sqrt", a); }
Term Tanh(const Term& a) { return Call("tanh", a); }
Term Trunc(const Term& a) { return Call("trunc", a); }
[[gnu::noinline]] Term Select(const Term& mask, const Term& a, const Term& b) {
  return Term(CallPointwise(FindPointwise("where"), {a.operand(), b.operand(), mask.operand()}));
}

using Slots = std::array<Tensor, pointwise::kNumSlots>;

[[gnu::noinline]] pointwise::Values<Term> ToTerms(const Slots& s) {
  return {Term(s[0]), Term(s[1]), Term(s[2]), Term(s[3]), Term(s[4]), Term(s[5])};
}

template <class Functor, int kOperand>
constexpr PointwiseFormula FormulaOf() {
  if constexpr (Functor::kSpec.HasGradKernel(kOperand)) {
    return [](const Slots& slots) -> Tensor {
      return pointwise::Evaluate<Functor, 1 + kOperand>(ToTerms(slots)).tensor();
    };
  } else {
    return nullptr;
  }
}

template <class... F>
constexpr std::array<FunctorFormulas, sizeof...(F)> Collect(pointwise::FunctorList<F...>) {
  return {FunctorFormulas{
      F::kSpec, {FormulaOf<F, 0>(), FormulaOf<F, 1>(), FormulaOf<F, 2>(), FormulaOf<F, 3>()}}...};
}

constexpr auto kFormulas = Collect(pointwise::AllFunctors{});

}  // namespace

std::span<const FunctorFormulas> AllPointwiseFormulas() { return kFormulas; }

}  // namespace oneflow::ops
