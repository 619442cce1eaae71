#include "oneflow/dispatch/interpreter.h"
#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/ops/optimizer.api.h"

namespace oneflow::ops {
namespace {

template <int64_t kNumHyper>
void InferUpdate(InferContext& context) {
  const auto attrs = context.attrs.As<UpdateAttrs>();
  const Tensor& hyper = context.inputs[0];
  Require(hyper.dtype() == DType::kFloat64 && hyper.shape() == Dims{kNumHyper}, "hyper must be ",
          kNumHyper, " float64 values, but got ", hyper.dtype(), " of shape ", hyper.shape());
  const auto num_lists = static_cast<int>((context.inputs.size() - 1) / attrs.count);
  for (int64_t i = 0; i < attrs.count; ++i) {
    const Tensor& param = context.inputs[attrs.InputOf(UpdateAttrs::kParams, i)];
    Require(IsFloating(param.dtype()), "parameter ", i, " must be floating point, but is ",
            param.dtype());
    context.device = param.device();
    for (int list = 0; list < num_lists; ++list) {
      const Tensor& given = context.inputs[attrs.InputOf(list, i)];
      if (!given) continue;
      if (list == UpdateAttrs::kSteps) {
        Require(given.numel() == 1 && given.device().is_meta() <= param.device().is_meta(),
                "the step count of parameter ", i, " must be one number, but has shape ",
                given.shape(), " on ", given.device());
        continue;
      }
      Require(given.shape() == param.shape() && given.dtype() == param.dtype() &&
                  given.device() == param.device(),
              "parameter ", i, " is ", param.dtype(), " of shape ", param.shape(), " on ",
              param.device(), ", but its ", list == UpdateAttrs::kGrads ? "gradient" : "state",
              " is ", given.dtype(), " of shape ", given.shape(), " on ", given.device());
    }
    Require(param.device() == context.inputs[attrs.InputOf(UpdateAttrs::kParams, 0)].device(),
            "all parameters of a group must be on one device");
  }
  Require(hyper.device().is_cpu() || hyper.device() == context.device, "hyper is on ",
          hyper.device(), ", but the parameters are on ", context.device);
}

bool WritesParamsAndState(const Attrs& attrs, size_t input) {
  return input >= attrs.As<UpdateAttrs>().InputOf(UpdateAttrs::kParams, 0);
}

const OpExpr kSgd{.name = "sgd_update",
                  .infer = InferUpdate<4>,
                  .writes = WritesParamsAndState,
                  .crosses_devices = true};
const OpExpr kAdam{.name = "adam_update",
                   .infer = InferUpdate<5>,
                   .writes = WritesParamsAndState,
                   .crosses_devices = true};

struct NamedList {
  const char* name;
  TensorSpan tensors;
  bool optional = false;
};

// The lists come in the order of UpdateAttrs::List.
void Update(const OpExpr& op, const Tensor& hyper, const UpdateAttrs& attrs,
            std::initializer_list<NamedList> lists) {
  std::vector<Tensor> inputs{hyper};
  inputs.reserve(1 + lists.size() * attrs.count);
  for (const NamedList& list : lists) {
    Require(std::ssize(list.tensors) == attrs.count || (list.optional && list.tensors.empty()),
            "there are ", attrs.count, " parameters, but ", list.tensors.size(), " ", list.name);
    inputs.insert(inputs.end(), list.tensors.begin(), list.tensors.end());
    if (list.tensors.empty()) inputs.resize(inputs.size() + attrs.count);
  }
  if (attrs.count > 0) ApplyAll({op, inputs, Attrs(attrs)});
}

}  // namespace

void SgdUpdate(TensorSpan params, TensorSpan grads, TensorSpan momentum_buffers, TensorSpan steps,
               const Tensor& hyper, bool nesterov, bool maximize) {
  Update(kSgd, hyper, {std::ssize(params), maximize, nesterov},
         {{"grads", grads},
          {"params", params},
          {"steps", steps, true},
          {"momentum_buffers", momentum_buffers, true}});
}

void AdamUpdate(TensorSpan params, TensorSpan grads, TensorSpan exp_avgs, TensorSpan exp_avg_sqs,
                TensorSpan max_exp_avg_sqs, TensorSpan steps, const Tensor& hyper,
                bool decoupled_weight_decay, bool maximize) {
  Update(kAdam, hyper, {std::ssize(params), maximize, decoupled_weight_decay},
         {{"grads", grads},
          {"params", params},
          {"steps", steps},
          {"exp_avgs", exp_avgs},
          {"exp_avg_sqs", exp_avg_sqs},
          {"max_exp_avg_sqs", max_exp_avg_sqs, true}});
}

}  // namespace oneflow::ops
