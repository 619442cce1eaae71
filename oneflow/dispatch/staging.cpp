#include "oneflow/dispatch/staging.h"

namespace oneflow {
namespace {

void CopyOn(Stream& stream, const TensorArg& to, const TensorArg& from) {
  static const KernelSet& kernels = KernelsFor("copy");
  const Kernel& kernel = kernels[static_cast<int>(stream.device().type)];
  kernel.run({stream, {&from, 1}, {&to, 1}, {}, kernel.data});
}

}  // namespace

Layout Layout::DimLast(const Dims& shape, int64_t dim) {
  if (shape.empty()) return {};
  Dims order{dim};
  for (int64_t d = shape.ssize() - 1; d >= 0; --d) {
    if (d != dim) order.push_back(d);
  }
  return {StridesInOrder(shape, order)};
}

void Staged::Allocate(Stream& stream) {
  buffer_ = stream.allocator().Allocate(CheckedMul(CheckedNumel(arg_.shape), SizeOf(arg_.dtype)));
  arg_.data = buffer_->data();
  arg_.device = stream.device();
  stream_ = &stream;
}

Staged Staged::Output(Stream& stream, const TensorArg& arg, DType dtype, const Layout& layout) {
  Staged staged;
  if (!arg.present) return staged;
  staged.original_ = &arg;
  staged.arg_ = {arg.data, arg.shape, layout.strides, dtype, true, layout.block, arg.device};
  if (arg.dtype != dtype || arg.block != layout.block ||
      !SameLayout(arg.shape, arg.strides, layout.strides)) {
    staged.Allocate(stream);
  }
  return staged;
}

Staged Staged::Input(Stream& stream, const TensorArg& arg, DType dtype, const Layout& layout) {
  Staged staged = Output(stream, arg, dtype, layout);
  if (staged.buffer_) CopyOn(stream, staged.arg_, arg);
  return staged;
}

Staged Staged::Scratch(Stream& stream, const Dims& shape, DType dtype) {
  Staged staged;
  staged.arg_ = {nullptr, shape, ContiguousStrides(shape), dtype, true};
  staged.Allocate(stream);
  return staged;
}

Staged Staged::Snapshot(Stream& stream, const TensorArg& arg) {
  Staged staged = Scratch(stream, arg.shape, arg.dtype);
  CopyOn(stream, staged.arg_, arg);
  return staged;
}

void Staged::Commit() const {
  if (buffer_) CopyOn(*stream_, *original_, arg_);
}

}  // namespace oneflow
