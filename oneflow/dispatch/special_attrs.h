#pragma once

#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::special {

// A sample's last operand is a uniform value, which seeds it.
enum class Function : uint8_t {
  kLogGamma,
  kPolygamma,  // x, order
  kZeta,
  kScaledBessel0,
  kScaledBessel1,
  kScaledErfc,
  kLogNormalCdf,
  kNormalQuantile,
  kLowerGamma,
  kUpperGamma,
  kGammaSampleSlope,  // shape, sample
  kGammaSample,
  kPoissonSample,
  kBinomialSample,  // count, probability
};

// "special" (a, b?, c?), all floating point and of one shape. The result has the dtype of a.
struct SpecialAttrs {
  Word<Function> function;
};

}  // namespace oneflow::special
