#pragma once

#include "oneflow/ops/autocast.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/reduce.api.h"

// What the losses share.
namespace oneflow::ops {

enum class Reduction : uint8_t { kNone, kMean, kSum };

inline Reduction ParseReduction(std::string_view name) {
  if (name == "mean") return Reduction::kMean;
  if (name == "sum") return Reduction::kSum;
  Require<kValueError>(name == "none", "reduction must be 'mean', 'sum' or 'none', but got '", name,
                       "'");
  return Reduction::kNone;
}

inline Tensor ReduceLosses(const Tensor& losses, std::string_view name) {
  const Reduction reduction = ParseReduction(name);
  if (reduction == Reduction::kNone) return losses;
  return reduction == Reduction::kMean ? Mean(losses) : Sum(losses);
}

// Computes in at least float32, and rounds once, to the dtype in which two operands combine.
class LossPrecision {
 public:
  LossPrecision(const Tensor& a, const Tensor& b)
      : dtype_(PromoteTypes(Precise(a).dtype(), Precise(b).dtype())) {
    Require<kNotImplementedError>(IsFloating(dtype_), "not defined for ", dtype_, " tensors");
  }

  Tensor Widen(const Tensor& tensor) const { return Cast(tensor, ComputeType(dtype_)); }
  Tensor Round(const Tensor& result) const { return Cast(result, dtype_); }
  Tensor Reduce(const Tensor& losses, std::string_view reduction) const {
    return Round(ReduceLosses(losses, reduction));
  }

 private:
  DType dtype_;
};

}  // namespace oneflow::ops
