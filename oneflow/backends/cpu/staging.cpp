#include "oneflow/backends/cpu/staging.h"

namespace oneflow::cpu {

Layout Layout::DimLast(const Dims& shape, int64_t dim) {
  if (shape.empty()) return {};
  Dims order{dim};
  for (int64_t d = shape.ssize() - 1; d >= 0; --d) {
    if (d != dim) order.push_back(d);
  }
  return {StridesInOrder(shape, order)};
}

Planes Planes::Of(const TensorArg& arg) {
  if (arg.block > 0) return {arg.block, true};
  const bool channels_last =
      SameLayout(arg.shape, arg.strides, Layout::DimLast(arg.shape, 1).strides);
  return {channels_last ? arg.shape[1] : 1, false};
}

Layout Planes::LayoutFor(const Dims& shape) const {
  if (packed) return {ContiguousStrides(shape), static_cast<int>(lanes)};
  return lanes == 1 ? Layout::RowMajor(shape) : Layout::DimLast(shape, 1);
}

void Staged::Allocate(Stream& stream) {
  buffer_ = stream.allocator().Allocate(CheckedMul(CheckedNumel(arg_.shape), SizeOf(arg_.dtype)));
  arg_.data = buffer_->data();
}

Staged Staged::Output(Stream& stream, const TensorArg& arg, DType dtype, const Layout& layout) {
  Staged staged;
  if (!arg.present) return staged;
  staged.original_ = &arg;
  staged.arg_ = {arg.data, arg.shape, layout.strides, dtype, true, layout.block};
  if (arg.dtype != dtype || arg.block != layout.block ||
      !SameLayout(arg.shape, arg.strides, layout.strides)) {
    staged.Allocate(stream);
  }
  return staged;
}

Staged Staged::Input(Stream& stream, const TensorArg& arg, DType dtype, const Layout& layout) {
  Staged staged = Output(stream, arg, dtype, layout);
  if (staged.buffer_) Copy(staged.arg_, arg);
  return staged;
}

Staged Staged::Scratch(Stream& stream, const Dims& shape, DType dtype) {
  Staged staged;
  staged.arg_ = {nullptr, shape, ContiguousStrides(shape), dtype, true};
  staged.Allocate(stream);
  return staged;
}

void Staged::Commit() const {
  if (buffer_) Copy(*original_, arg_);
}

}  // namespace oneflow::cpu
