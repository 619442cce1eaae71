#pragma once

#include "oneflow/base/scalar.h"
#include "oneflow/dispatch/kernel.h"

// What the kernels of every back end use to get their arguments into shape.
namespace oneflow {

// A dense arrangement of a tensor's elements.
struct Layout {
  Dims strides;
  int block = 0;

  static Layout RowMajor(const Dims& shape) { return {ContiguousStrides(shape)}; }
  // Row-major, but with `dim` innermost.
  static Layout DimLast(const Dims& shape, int64_t dim);
};

// A kernel's argument in the dtype and layout that its loops need. It is the argument's own memory
// when that is so already, and otherwise a temporary copy. An absent argument stays absent.
class Staged {
 public:
  static Staged Input(Stream& stream, const TensorArg& arg, DType dtype, const Layout& layout);
  static Staged Input(Stream& stream, const TensorArg& arg, DType dtype) {
    return Input(stream, arg, dtype, Layout::RowMajor(arg.shape));
  }
  // Uninitialised. Call Commit once it is filled.
  static Staged Output(Stream& stream, const TensorArg& arg, DType dtype, const Layout& layout);
  static Staged Output(Stream& stream, const TensorArg& arg, DType dtype) {
    return Output(stream, arg, dtype, Layout::RowMajor(arg.shape));
  }
  // A row-major copy, whatever layout the argument has.
  static Staged Snapshot(Stream& stream, const TensorArg& arg);
  // Uninitialised and row-major, standing for no argument.
  static Staged Scratch(Stream& stream, const Dims& shape, DType dtype);

  // Makes what was written reach the argument, which must still be alive.
  void Commit() const;

  const TensorArg& arg() const { return arg_; }
  template <class T>
  T* as() const {
    return arg_.as<T>();
  }
  // Null unless this is a copy.
  const Ref<Buffer>& buffer() const { return buffer_; }

 private:
  void Allocate(Stream& stream);

  Stream* stream_ = nullptr;
  const TensorArg* original_ = nullptr;
  TensorArg arg_;
  Ref<Buffer> buffer_;
};

// Call `visit(T{})` with the C++ type that `dtype` computes in.
void VisitFloatType(DType dtype, const auto& visit) {
  dtype == DType::kFloat64 ? visit(double{}) : visit(float{});
}
void VisitComputeType(DType dtype, const auto& visit) {
  IsFloating(dtype) ? VisitFloatType(dtype, visit) : visit(int64_t{});
}

template <class T>
inline constexpr DType kDTypeOf = std::is_integral_v<T> ? DType::kInt64
                                  : sizeof(T) == 4      ? DType::kFloat32
                                                        : DType::kFloat64;

}  // namespace oneflow
