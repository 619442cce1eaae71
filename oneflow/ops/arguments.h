#pragma once

#include <optional>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "oneflow/base/function_ref.h"
#include "oneflow/tensor/tensor.h"

// The types that the op schema's arguments have in C++.
namespace oneflow::ops {

// A tensor, a Python number, or nothing. It borrows the tensor, so it is for parameters only.
class Operand {
 public:
  Operand() = default;
  Operand(const Tensor& tensor) : tensor_(tensor ? &tensor : nullptr), present_(tensor.defined()) {}
  template <class Number>
    requires std::is_convertible_v<Number, Scalar>
  Operand(Number number) : scalar_(number), present_(true) {}

  static Operand Complex(double real, double imaginary) {
    Operand number(real);
    number.imaginary_ = imaginary;
    number.is_complex_ = true;
    return number;
  }

  bool present() const { return present_; }
  bool is_tensor() const { return tensor_ != nullptr; }
  const Tensor& tensor() const { return *tensor_; }
  // Raises for a complex number.
  const Scalar& scalar() const {
    Require(!is_complex_, "expected a real number, but got a complex one");
    return scalar_;
  }
  const Scalar& real() const { return scalar_; }
  double imaginary() const { return imaginary_; }
  // For a number, that of a tensor made from it.
  DType dtype() const {
    if (tensor_) return tensor_->dtype();
    return is_complex_ ? ComplexType(DefaultDType()) : scalar_.dtype();
  }

 private:
  const Tensor* tensor_ = nullptr;
  Scalar scalar_;
  double imaginary_ = 0;
  bool present_ = false;
  bool is_complex_ = false;
};

using TensorOrList = std::variant<Tensor, std::vector<Tensor>>;

// The keyword arguments that factories share.
struct TensorOptions {
  std::optional<DType> dtype;
  std::optional<Device> device;

  static TensorOptions Like(const TensorMeta& meta) { return {meta.dtype, meta.device}; }
  static TensorOptions Like(const Tensor& tensor) { return Like(tensor.meta()); }
  // These options, with what they leave open taken from `tensor`.
  TensorOptions Or(const Tensor& tensor) const {
    return {dtype.value_or(tensor.dtype()), device.value_or(tensor.device())};
  }
  Device ResolvedDevice() const { return device ? ResolveDevice(*device) : Device{}; }
};

// Where an op that can write straight into an existing tensor puts its result.
struct Dest {
  const Tensor* tensor = nullptr;  // Null: a new tensor.
  bool in_place = false;

  // `self` must be the op's first argument too.
  static Dest InPlace(const Tensor& self) { return {&self, true}; }
  // An `out=` argument, which may be undefined. It is resized to fit.
  static Dest Out(const Tensor& out) { return {out ? &out : nullptr, false}; }
};

// The in-place form of any other op: computes `op(self)`, writes it to `self` and returns that.
Tensor WriteInPlace(const Tensor& self, FunctionRef<Tensor(const Tensor&)> op);
// The `out=` form of any other op. Returns `out`, resized and filled; `result` if that is
// undefined. `out` must have the result's dtype, unless `cast` allows a safe cast.
Tensor WriteOut(const Tensor& out, const Tensor& result, bool cast = false);
// Puts a computed result where `dest` says.
Tensor Deliver(const Dest& dest, const Tensor& result);
// Gives the tensor a new dense layout over its storage, which grows if need be.
void ResizeInPlace(const Tensor& tensor, const Dims& shape, const Dims& strides);

}  // namespace oneflow::ops
