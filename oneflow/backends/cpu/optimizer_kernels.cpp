#include <algorithm>
#include <cmath>
#include <vector>

#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/backends/cpu/staging.h"
#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::cpu {
namespace {

// One parameter with its gradient and state, all as flat arrays in the same order.
class ParameterArrays {
 public:
  // Counts the step.
  ParameterArrays(const KernelCall& call, int64_t index) {
    const auto attrs = call.attrs.As<UpdateAttrs>();
    const TensorArg& param = call.in[attrs.InputOf(UpdateAttrs::kParams, index)];
    const Layout layout =
        IsDense(param.shape, param.strides) ? Layout{param.strides} : Layout::RowMajor(param.shape);
    for (int list = 0; attrs.InputOf(list, index) < call.in.size(); ++list) {
      const TensorArg& arg = call.in[attrs.InputOf(list, index)];
      if (list != UpdateAttrs::kSteps) {
        lists_[list] = Staged::Input(call.stream, arg, ComputeType(param.dtype), layout);
      } else if (arg.present) {
        step_ = Scalar::Load(arg.data, arg.dtype).To<double>() + 1;
        step_count_ = &arg;
      }
    }
  }

  const TensorArg& param() const { return lists_[UpdateAttrs::kParams].arg(); }
  // The number of this step, from 1; or 0 if steps are not counted.
  double step() const { return step_; }
  template <class T>
  T* At(int list, int64_t offset) const {
    return lists_[list].arg().present ? lists_[list].as<T>() + offset : nullptr;
  }

  void Commit() const {
    for (size_t list = UpdateAttrs::kParams; list < lists_.size(); ++list) lists_[list].Commit();
    if (step_count_) Scalar(step_).Store(step_count_->data, step_count_->dtype);
  }

 private:
  std::array<Staged, UpdateAttrs::kMostLists> lists_;
  const TensorArg* step_count_ = nullptr;
  double step_ = 0;
};

// Shares the elements of all parameters evenly among the threads, in one parallel region. Nothing
// is written until every temporary has been allocated.
void UpdateAll(const KernelCall& call,
               FunctionRef<void(const ParameterArrays&, int64_t offset, int64_t count)> update) {
  const int64_t count = call.attrs.As<UpdateAttrs>().count;
  std::vector<ParameterArrays> parameters;
  parameters.reserve(count);
  std::vector<int64_t> starts{0};
  for (int64_t i = 0; i < count; ++i)
    starts.push_back(starts.back() + parameters.emplace_back(call, i).param().numel());
  ParallelFor(starts.back(), kGrainElements, [&](int64_t begin, int64_t end) {
    for (size_t i = std::ranges::upper_bound(starts, begin) - starts.begin() - 1; begin < end;
         ++i) {
      const int64_t stop = std::min(end, starts[i + 1]);
      update(parameters[i], begin - starts[i], stop - begin);
      begin = stop;
    }
  });
  for (const ParameterArrays& parameter : parameters) parameter.Commit();
}

double Hyper(const KernelCall& call, int64_t index) {
  return call.in[0].as<double>()[index * call.in[0].strides[0]];
}

constexpr int kState = UpdateAttrs::kFirstState;

void Sgd(const KernelCall& call) {
  const auto attrs = call.attrs.As<UpdateAttrs>();
  UpdateAll(call, [&](const ParameterArrays& arrays, int64_t at, int64_t count) {
    const SgdStep step{.lr = Hyper(call, 0),
                       .momentum = Hyper(call, 1),
                       .grad_share = arrays.step() == 1 ? 1 : 1 - Hyper(call, 2),
                       .weight_decay = Hyper(call, 3),
                       .grad_sign = attrs.maximize ? -1.0 : 1.0,
                       .nesterov = attrs.variant};
    VisitFloatType(arrays.param().dtype, [&]<class T>(T) {
      ActiveUpdateLoops().Of<T>().sgd(arrays.At<T>(UpdateAttrs::kParams, at),
                                      arrays.At<T>(UpdateAttrs::kGrads, at),
                                      arrays.At<T>(kState, at), step, count);
    });
  });
}

void Adam(const KernelCall& call) {
  const auto attrs = call.attrs.As<UpdateAttrs>();
  const double lr = Hyper(call, 0);
  const double beta1 = Hyper(call, 1);
  const double beta2 = Hyper(call, 2);
  const double decay = Hyper(call, 4);
  const bool decoupled = attrs.variant;
  UpdateAll(call, [&](const ParameterArrays& arrays, int64_t at, int64_t count) {
    const AdamStep step{.step_size = lr / (1 - std::pow(beta1, arrays.step())),
                        .beta1 = beta1,
                        .beta2 = beta2,
                        .eps = Hyper(call, 3),
                        .variance_scale = 1 / std::sqrt(1 - std::pow(beta2, arrays.step())),
                        .weight_decay = decoupled ? 0 : decay,
                        .shrink = decoupled ? 1 - lr * decay : 1,
                        .grad_sign = attrs.maximize ? -1.0 : 1.0};
    VisitFloatType(arrays.param().dtype, [&]<class T>(T) {
      ActiveUpdateLoops().Of<T>().adam(arrays.At<T>(UpdateAttrs::kParams, at),
                                       arrays.At<T>(UpdateAttrs::kGrads, at),
                                       arrays.At<T>(kState, at), arrays.At<T>(kState + 1, at),
                                       arrays.At<T>(kState + 2, at), step, count);
    });
  });
}

const CpuKernel kSgd("sgd_update", Sgd);
const CpuKernel kAdam("adam_update", Adam);

}  // namespace
}  // namespace oneflow::cpu
