#include "oneflow/ops/arguments.h"

#include "oneflow/dispatch/interpreter.h"
#include "oneflow/ops/copy.h"

namespace oneflow::ops {

Tensor WriteInPlace(const Tensor& self, FunctionRef<Tensor(const Tensor&)> op) {
  const NoAutocastScope no_autocast;
  // The op may save its input for the backward pass, and `self` is about to be overwritten.
  const Tensor result = op(GradEnabled() ? Clone(self) : self);
  Require(result.dtype() == self.dtype() || !IsInexact(self.dtype()), "a ", result.dtype(),
          " result cannot be written in place to a ", self.dtype(), " tensor");
  return Deliver(Dest::InPlace(self), result);
}

Tensor WriteOut(const Tensor& out, const Tensor& result, bool cast) {
  if (!out) return result;
  Require(!RecordsHistory({out, result}),
          "out= cannot be differentiated, but an argument requires grad");
  Require(cast ? CanCast(result.dtype(), out.dtype()) : result.dtype() == out.dtype(),
          "the result is ", result.dtype(), ", but out is ", out.dtype());
  Require(result.device() == out.device(), "the result is on ", result.device(), ", but out is on ",
          out.device());
  if (out.shape() != result.shape()) {
    Require(!out.requires_grad(), "cannot resize out, which requires grad");
    ResizeInPlace(out, result.shape(), StridesLike(result));
  }
  return CopyInPlace(out, result);
}

Tensor Deliver(const Dest& dest, const Tensor& result) {
  if (!dest.tensor) return result;
  if (!dest.in_place) return WriteOut(*dest.tensor, result);
  const Tensor& self = *dest.tensor;
  Require(result.shape() == self.shape() && CanCast(result.dtype(), self.dtype()), "a ",
          result.dtype(), " result of shape ", result.shape(), " cannot be written in place to a ",
          self.dtype(), " tensor of shape ", self.shape());
  return CopyInPlace(self, result);
}

void ResizeInPlace(const Tensor& tensor, const Dims& shape, const Dims& strides) {
  TensorImpl& impl = *tensor.impl();
  const int64_t end = CheckedAdd(tensor.offset(), CheckedNumel(shape));
  const int64_t nbytes = CheckedMul(end, SizeOf(tensor.dtype()));
  if (nbytes > impl.storage->nbytes()) impl.storage->Resize(nbytes);
  impl.Rebind({shape, strides, tensor.dtype(), tensor.device()}, impl.storage, impl.offset);
}

}  // namespace oneflow::ops
