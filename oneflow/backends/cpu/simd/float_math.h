#pragma once

#include <hwy/highway.h>

#include <limits>

// The commonest elementary functions of floats, inline and within 2.5 units in the last place. They
// need fused multiply-add. The polynomials are minimax fits with errors under 6e-8.
namespace oneflow::cpu::ONEFLOW_ISA::floats {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using BitsTag = hn::RebindToSigned<Tag>;
using Floats = hn::Vec<Tag>;
using Bits = hn::Vec<BitsTag>;

// Beyond this, three floats hold too little of pi.
inline constexpr float kLargestAngle = 1e4F;

inline Floats All(float value) { return hn::Set(Tag(), value); }
inline Bits AllBits(int32_t value) { return hn::Set(BitsTag(), value); }
inline Bits BitsOf(Floats x) { return hn::BitCast(BitsTag(), x); }
inline Floats FromBits(Bits bits) { return hn::BitCast(Tag(), bits); }

inline Floats Polynomial(Floats x, float highest, auto... lower) {
  Floats sum = All(highest);
  ((sum = hn::MulAdd(sum, x, All(lower))), ...);
  return sum;
}

// The whole number nearest to x * factor. Adding 1.5 * 2^23 rounds it into the low bits.
struct Nearest {
  Nearest(Floats x, float factor) {
    const Floats shifted = hn::MulAdd(x, All(factor), All(0x1.8p23F));
    value = shifted - All(0x1.8p23F);
    integer = BitsOf(shifted) - BitsOf(All(0x1.8p23F));
  }

  Floats value;
  Bits integer;
};

inline Floats Exp(Floats x) {
  // Masked scores are common, and some CPUs take a hundred cycles to underflow.
  const auto vanishes = x < All(-104);
  x = hn::IfThenZeroElse(vanishes, hn::IfThenElse(x > All(89), All(89), x));
  const Nearest n(x, 1.44269504F);
  Floats r = hn::NegMulAdd(n.value, All(0x1.62e43p-1F), x);
  r = hn::NegMulAdd(n.value, All(-0x1.05c61p-29F), r);
  const Floats power =
      Polynomial(r, 0.00138209667F, 0.00836867187F, 0.0416682623F, 0.166665211F, 0.49999994F, 1, 1);
#if defined(__AVX512F__)
  const Floats result{_mm512_maskz_scalef_ps(0xffff, power.raw, n.value.raw)};
#else
  // 2^n itself may be no float.
  const auto two_to = [](Bits k) { return FromBits(hn::ShiftLeft<23>(k + AllBits(127))); };
  const Bits half = hn::ShiftRight<1>(n.integer);
  const Floats result = power * two_to(half) * two_to(n.integer - half);
#endif
  return hn::IfThenZeroElse(vanishes, result);
}

inline Floats Log(Floats x) {
  using Limits = std::numeric_limits<float>;
  const auto subnormal = x < All(Limits::min());
  const Bits bits = BitsOf(hn::IfThenElse(subnormal, x * All(0x1p23F), x));
  // x = 2^n * (1 + f), with f between -1/3 and 1/3.
  const Bits exponent = hn::ShiftRight<23>(bits - BitsOf(All(2.0F / 3)));
  const Floats f = FromBits(bits - hn::ShiftLeft<23>(exponent)) - All(1);
  const Floats n = hn::ConvertTo(Tag(), exponent) - hn::IfThenElseZero(subnormal, All(23));
  const Floats rest = Polynomial(f, -0.128830984F, 0.139858559F, -0.121865489F, 0.140055016F,
                                 -0.166802883F, 0.200104371F, -0.249998033F, 0.333332151F, -0.5F);
  const Floats result = hn::MulAdd(n, All(0x1.62e43p-1F), hn::MulAdd(rest, f * f, f));
  return hn::IfThenElse(
      x > All(0), hn::IfThenElse(x < All(Limits::infinity()), result, x),
      hn::IfThenElse(x == All(0), All(-Limits::infinity()), All(Limits::quiet_NaN())));
}

inline Floats Tanh(Floats x) {
  const Floats size = hn::Abs(x);
  const Floats square = x * x;
  const Floats rest = Polynomial(square, -0.00571535481F, 0.0206490103F, -0.0537429899F,
                                 0.133314848F, -0.333332837F);
  const Floats far = All(1) - All(2) / (Exp(size + size) + All(1));
  return hn::CopySign(
      hn::IfThenElse(size < All(0.625F), hn::MulAdd(rest * square, size, size), far), x);
}

// A polynomial for each half unit up to 4, beyond which erf rounds to 1. A line holds one power's
// coefficients, highest first.
alignas(64) inline constexpr float kErfTable[8][16] = {
    {-0.0107525736F, 0.00786751788F, 0.0189146437F, -0.0235209204F, -0.0237129293F, 0.0302507207F,
     0.0238896925F, -0.0289103929F},
    {-0.0187476501F, -0.0406056829F, -0.0124666896F, 0.0501927733F, 0.0387318879F, -0.0546128303F,
     -0.0420864709F, 0.050577797F},
    {0.121856883F, -0.0015379549F, -0.0549729057F, -0.0358751453F, -0.0138002634F, 0.0417329557F,
     0.0294947028F, -0.0347401761F},
    {-0.00209492329F, 0.186387271F, 0.063924253F, -0.0374525636F, -0.025182303F, -0.020767238F,
     -0.010762684F, 0.0118047046F},
    {-0.375900954F, -0.147058383F, 0.139331549F, 0.137502253F, 0.0465917066F, 0.0104763741F,
     0.00249118754F, -0.00203592516F},
    {-8.98965482e-06F, -0.439341962F, -0.415189832F, -0.178291351F, -0.0411974005F, -0.00562302349F,
     -0.000559731503F, 0.000154380134F},
    {1.12837923F, 0.87878108F, 0.415110111F, 0.118927039F, 0.0206626989F, 0.00218383316F,
     0.00014369686F, -2.25499797e-08F},
    {0, 0.520499885F, 0.842700779F, 0.966105163F, 0.995322287F, 0.999593019F, 0.999977887F,
     0.999999285F},
};

inline Floats Erf(Floats x) {
  const auto saturates = hn::Abs(x) >= All(4);
  const Floats size = hn::IfThenZeroElse(saturates, hn::Abs(x));
  const Floats halves = hn::Floor(size + size);
  const Floats within = hn::NegMulAdd(halves, All(0.5F), size);
  const auto piece = hn::IndicesFromVec(Tag(), hn::And(Nearest(halves, 1).integer, AllBits(7)));
  Floats sum = hn::TableLookupLanes(hn::Load(Tag(), kErfTable[0]), piece);
#pragma GCC unroll 8
  for (int i = 1; i < 8; ++i)
    sum = hn::MulAdd(sum, within, hn::TableLookupLanes(hn::Load(Tag(), kErfTable[i]), piece));
  return hn::CopySign(hn::IfThenElse(hn::Or(saturates, sum > All(1)), All(1), sum), x);
}

// The sine of |x| plus so many right angles, for |x| up to kLargestAngle.
inline Floats TurnedSine(Floats x, int32_t right_angles) {
  Floats r = hn::Abs(x);
  const Nearest n(r, 0.636619772F);
  for (const float part : {0x1.921fb6p+0F, -0x1.777a5cp-25F, -0x1.ee59dap-50F})
    r = hn::NegMulAdd(n.value, All(part), r);
  const Floats square = r * r;
  const Floats sine = hn::MulAdd(
      Polynomial(square, -0.000195168308F, 0.00833218265F, -0.166666552F) * square, r, r);
  const Floats cosine =
      Polynomial(square, 2.44312014e-05F, -0.00138873036F, 0.0416666456F, -0.5F, 1);
  const Bits quadrant = n.integer + AllBits(right_angles);
  const auto odd = hn::RebindMask(Tag(), hn::TestBit(quadrant, AllBits(1)));
  return hn::Xor(hn::IfThenElse(odd, cosine, sine),
                 FromBits(hn::ShiftLeft<31>(hn::ShiftRight<1>(quadrant))));
}

inline Floats Sin(Floats x) { return hn::Xor(TurnedSine(x, 0), hn::And(x, hn::SignBit(Tag()))); }
inline Floats Cos(Floats x) { return TurnedSine(x, 1); }

}  // namespace oneflow::cpu::ONEFLOW_ISA::floats
