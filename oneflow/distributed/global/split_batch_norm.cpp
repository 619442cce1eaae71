#include "oneflow/distributed/global/split_batch_norm.h"

#include "oneflow/distributed/global/pieces.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/global.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::global {
namespace {

using namespace ops;  // NOLINT(google-build-using-namespace): this file is formulas.

class Channels {
 public:
  Channels(const Tensor& images, DType dtype)
      : x(Cast(images, dtype)), count(x.numel() / x.size(1)), shape_(x.rank(), 1) {
    shape_[1] = x.size(1);
    for (int64_t dim = 0; dim < x.rank(); ++dim) {
      if (dim != 1) others_.push_back(dim);
    }
  }

  // Summed across ranks once, however often it is read.
  Tensor Total(const Tensor& values) const {
    const Tensor total = Sum(values, others_);
    return ToGlobal(total, total.device(), WithoutPartial(SbpOf(total)));
  }
  Tensor Each(const Tensor& values) const { return View(values, shape_); }

  Tensor x;
  int64_t count;

 private:
  Dims shape_;
  Dims others_;
};

TensorList Forward(TensorSpan inputs, const BatchNormAttrs& attrs, DType dtype) {
  const Channels channels(inputs[0], dtype);
  const Tensor mean = Div(channels.Total(channels.x), channels.count);
  const Tensor centered = Sub(channels.x, channels.Each(mean));
  const Tensor squares = channels.Total(Square(centered));
  const Tensor inv_std = Rsqrt(Add(Div(squares, channels.count), attrs.eps));
  const auto track = [&](const Tensor& running, const Tensor& now) {
    if (running) CopyInPlace(running, Add(Mul(now, attrs.momentum), running, 1 - attrs.momentum));
  };
  track(inputs[3], mean);
  track(inputs[4], Div(squares, channels.count - 1));
  const Tensor scaled = Mul(centered, channels.Each(inputs[1] ? Mul(inv_std, inputs[1]) : inv_std));
  return {inputs[2] ? Add(scaled, channels.Each(inputs[2])) : scaled, mean, inv_std};
}

TensorList Backward(TensorSpan inputs, DType dtype) {
  const Channels channels(inputs[1], dtype);
  const Tensor g = Cast(inputs[0], dtype);
  const Tensor& inv_std = inputs[4];
  const Tensor normalized = Mul(Sub(channels.x, channels.Each(inputs[3])), channels.Each(inv_std));
  const Tensor of_weight = channels.Total(Mul(g, normalized));
  const Tensor of_bias = channels.Total(g);
  const Tensor explained = Add(Mul(normalized, channels.Each(of_weight)), channels.Each(of_bias));
  const Tensor scale = inputs[2] ? Mul(inv_std, inputs[2]) : inv_std;
  return {Mul(Sub(g, Div(explained, channels.count)), channels.Each(scale)), of_weight, of_bias};
}

}  // namespace

bool RunSplitBatchNorm(const OpCall& call, TensorList& outputs) {
  const bool is_forward = call.op.name == "batch_norm";
  if (!is_forward && call.op.name != "batch_norm_backward") return false;
  const auto attrs = call.attrs.As<BatchNormAttrs>();
  const Tensor& images = call.inputs[is_forward ? 0 : 1];
  const NdSbp sbp = ReadWindow(images).sbp;
  bool is_spread = false;
  for (size_t axis = 0; axis < sbp.size(); ++axis)
    is_spread |=
        IsSplit(sbp[axis]) && sbp[axis] != 1 && PlacementOf(images.device()).mesh[axis] > 1;
  if (!attrs.training || !is_spread || images.numel() == 0) return false;

  const DType dtype = outputs[1].dtype();
  const TensorList results =
      is_forward ? Forward(call.inputs, attrs, dtype) : Backward(call.inputs, dtype);
  for (size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = WithStrides(Cast(results[i], outputs[i].dtype()), outputs[i].strides());
  return true;
}

}  // namespace oneflow::global
