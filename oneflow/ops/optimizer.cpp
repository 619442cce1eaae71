#include <algorithm>

#include "oneflow/dispatch/interpreter.h"
#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/ops/optimizer.api.h"

namespace oneflow::ops {
namespace {

// What an update op takes.
struct UpdateForm {
  struct List {
    const char* name = nullptr;
    bool optional = false;
  };

  int num_lists() const {
    return static_cast<int>(std::ranges::count_if(lists, [](List list) { return list.name; }));
  }

  int64_t num_hyper;
  std::array<List, UpdateAttrs::kMostLists> lists;  // In the order of UpdateAttrs::List.
};

const UpdateForm& FormOf(const OpExpr& op) {
  return *static_cast<const UpdateForm*>(op.family_data);
}

// A saved job is validated by inference alone, so nothing about the call is taken on trust.
void CheckLists(const InferContext& context) {
  const UpdateForm& form = FormOf(context.op);
  constexpr size_t kWords = sizeof(UpdateAttrs) / sizeof(int64_t);
  Require(context.attrs.words().size() == kWords, "expected ", kWords, " attributes, but got ",
          context.attrs.words().size());
  const auto [count, maximize, variant] = context.attrs.As<std::array<int64_t, kWords>>();
  Require(((maximize | variant) & ~int64_t{1}) == 0, "a switch must be 0 or 1");
  const int64_t given = std::ssize(context.inputs);
  Require(count > 0 && count < given && given == 1 + form.num_lists() * count, "got ", given,
          " inputs for ", count, " parameters");
  Require(static_cast<bool>(context.inputs[0]), "hyper is missing");
  for (int list = 0; list < form.num_lists(); ++list) {
    const auto present =
        std::ranges::count_if(context.inputs.subspan(1 + list * count, count),
                              [](const Tensor& tensor) { return static_cast<bool>(tensor); });
    Require(present == count || (present == 0 && form.lists[list].optional), "there are ", count,
            " parameters, but ", present, " ", form.lists[list].name);
  }
}

void InferUpdate(InferContext& context) {
  CheckLists(context);
  const UpdateForm& form = FormOf(context.op);
  const auto attrs = context.attrs.As<UpdateAttrs>();
  const Tensor& hyper = context.inputs[0];
  Require(hyper.dtype() == DType::kFloat64 && hyper.shape() == Dims{form.num_hyper},
          "hyper must be ", form.num_hyper, " float64 values, but got ", hyper.dtype(),
          " of shape ", hyper.shape());
  const int num_lists = form.num_lists();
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
  Require(hyper.device().is_cpu() || hyper.device() == context.device.local(), "hyper is on ",
          hyper.device(), ", but the parameters are on ", context.device);
}

bool WritesParamsAndState(const Attrs& attrs, size_t input) {
  return input >= attrs.As<UpdateAttrs>().InputOf(UpdateAttrs::kParams, 0);
}

// A constructor, since an op registers its own address.
struct UpdateOp : OpExpr {
  UpdateOp(std::string_view op_name, const UpdateForm& form)
      : OpExpr{.name = op_name,
               .infer = InferUpdate,
               .writes = WritesParamsAndState,
               .crosses_devices = true,
               .family_data = &form} {}
};

constexpr bool kOptional = true;
constexpr UpdateForm::List kGrads{"grads"};
constexpr UpdateForm::List kParams{"params"};
constexpr UpdateForm::List kSteps{"steps"};

constexpr UpdateForm kSgdForm{
    4, {{kGrads, kParams, {"steps", kOptional}, {"momentum_buffers", kOptional}}}};
constexpr UpdateForm kAdamForm{
    6, {{kGrads, kParams, kSteps, {"exp_avgs"}, {"exp_avg_sqs"}, {"max_exp_avg_sqs", kOptional}}}};
constexpr UpdateForm kRmspropForm{5,
                                  {{kGrads,
                                    kParams,
                                    kSteps,
                                    {"square_avgs"},
                                    {"momentum_buffers", kOptional},
                                    {"grad_avgs", kOptional}}}};
constexpr UpdateForm kAdagradForm{4, {{kGrads, kParams, kSteps, {"sums"}}}};
constexpr UpdateForm kAdadeltaForm{4, {{kGrads, kParams, kSteps, {"square_avgs"}, {"acc_deltas"}}}};

const UpdateOp kSgd("sgd_update", kSgdForm);
const UpdateOp kAdam("adam_update", kAdamForm);
const UpdateOp kLamb("lamb_update", kAdamForm);
const UpdateOp kRmsprop("rmsprop_update", kRmspropForm);
const UpdateOp kAdagrad("adagrad_update", kAdagradForm);
const UpdateOp kAdadelta("adadelta_update", kAdadeltaForm);

// The lists come in the order of UpdateAttrs::List.
void Update(const OpExpr& op, std::initializer_list<TensorSpan> lists, const Tensor& hyper,
            bool maximize, bool variant = false) {
  const int64_t count = std::ssize(std::data(lists)[UpdateAttrs::kParams]);
  std::vector<Tensor> inputs{hyper};
  inputs.reserve(1 + lists.size() * count);
  for (int index = 0; const TensorSpan list : lists) {
    Require(std::ssize(list) == count || list.empty(), "there are ", count, " parameters, but ",
            list.size(), " ", FormOf(op).lists[index++].name);
    inputs.insert(inputs.end(), list.begin(), list.end());
    if (list.empty()) inputs.resize(inputs.size() + count);
  }
  if (count > 0) ApplyAll({op, inputs, Attrs(UpdateAttrs{count, maximize, variant})});
}

}  // namespace

void SgdUpdate(TensorSpan params, TensorSpan grads, TensorSpan momentum_buffers, TensorSpan steps,
               const Tensor& hyper, bool nesterov, bool maximize) {
  Update(kSgd, {grads, params, steps, momentum_buffers}, hyper, maximize, nesterov);
}

void AdamUpdate(TensorSpan params, TensorSpan grads, TensorSpan exp_avgs, TensorSpan exp_avg_sqs,
                TensorSpan max_exp_avg_sqs, TensorSpan steps, const Tensor& hyper,
                bool decoupled_weight_decay, bool maximize) {
  Update(kAdam, {grads, params, steps, exp_avgs, exp_avg_sqs, max_exp_avg_sqs}, hyper, maximize,
         decoupled_weight_decay);
}

void LambUpdate(TensorSpan params, TensorSpan grads, TensorSpan exp_avgs, TensorSpan exp_avg_sqs,
                TensorSpan max_exp_avg_sqs, TensorSpan steps, const Tensor& hyper,
                bool decoupled_weight_decay) {
  Update(kLamb, {grads, params, steps, exp_avgs, exp_avg_sqs, max_exp_avg_sqs}, hyper, false,
         decoupled_weight_decay);
}

void RmspropUpdate(TensorSpan params, TensorSpan grads, TensorSpan square_avgs,
                   TensorSpan momentum_buffers, TensorSpan grad_avgs, TensorSpan steps,
                   const Tensor& hyper, bool maximize) {
  Update(kRmsprop, {grads, params, steps, square_avgs, momentum_buffers, grad_avgs}, hyper,
         maximize);
}

void AdagradUpdate(TensorSpan params, TensorSpan grads, TensorSpan sums, TensorSpan steps,
                   const Tensor& hyper, bool maximize) {
  Update(kAdagrad, {grads, params, steps, sums}, hyper, maximize);
}

void AdadeltaUpdate(TensorSpan params, TensorSpan grads, TensorSpan square_avgs,
                    TensorSpan acc_deltas, TensorSpan steps, const Tensor& hyper, bool maximize) {
  Update(kAdadelta, {grads, params, steps, square_avgs, acc_deltas}, hyper, maximize);
}

}  // namespace oneflow::ops
