#include <algorithm>
#include <vector>

#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/backends/cpu/staging.h"
#include "oneflow/backends/cpu/update_loops.h"
#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::cpu {
namespace {

// One parameter with its gradient and state, all as flat arrays in the same order.
class ParameterArrays {
 public:
  // Counts the step.
  ParameterArrays(const KernelCall& call, int64_t index) : call_(&call) {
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

  int64_t numel() const { return lists_[UpdateAttrs::kParams].arg().numel(); }

  // Calls `visit(loops, run)` for `count` elements from `offset` on.
  void Visit(int64_t offset, int64_t count, const auto& visit) const {
    VisitFloatType(lists_[UpdateAttrs::kParams].arg().dtype, [&]<class T>(T) {
      const auto at = [&](int list) {
        return lists_[list].arg().present ? lists_[list].as<T>() + offset : nullptr;
      };
      constexpr int kState = UpdateAttrs::kFirstState;
      const auto attrs = call_->attrs.As<UpdateAttrs>();
      UpdateRun<T> run{
          .param = at(UpdateAttrs::kParams),
          .grad = at(UpdateAttrs::kGrads),
          .state = {at(kState), at(kState + 1), at(kState + 2)},
          .count = count,
          .options = {
              .step = step_, .maximize = attrs.maximize, .variant = attrs.variant, .trust = 1}};
      for (int i = 0; i < update::kMostStates; ++i)
        run.options.has_state[i] = run.state[i] != nullptr;
      const TensorArg& hyper = call_->in[0];
      for (int64_t i = 0; i < hyper.shape[0]; ++i)
        run.options.hyper[i] = hyper.as<double>()[i * hyper.strides[0]];
      visit(ActiveUpdateLoops().Of<T>(), run);
    });
  }

  void Commit() const {
    for (size_t list = UpdateAttrs::kParams; list < lists_.size(); ++list) lists_[list].Commit();
    if (step_count_) Scalar(step_).Store(step_count_->data, step_count_->dtype);
  }

 private:
  const KernelCall* call_;
  std::array<Staged, UpdateAttrs::kMostLists> lists_;
  const TensorArg* step_count_ = nullptr;
  double step_ = 0;
};

// The elements of all parameters, cut into pieces that the threads share. The cuts do not depend on
// the thread count, so neither do sums over the pieces. Every temporary is allocated up front, so
// that a failure writes nothing.
class Pieces {
 public:
  struct Piece {
    int64_t parameter, offset, count;
  };

  explicit Pieces(const KernelCall& call) {
    const int64_t count = call.attrs.As<UpdateAttrs>().count;
    parameters_.reserve(count);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t numel = parameters_.emplace_back(call, i).numel();
      for (int64_t at = 0; at < numel; at += kGrainElements) {
        pieces_.push_back({i, at, std::min(kGrainElements, numel - at)});
        starts_.push_back(starts_.back() + pieces_.back().count);
      }
    }
  }

  std::span<const Piece> all() const { return pieces_; }

  // Calls `visit(piece's index, loops, run)` in one parallel region, balanced by elements.
  void ForEach(const auto& visit) const {
    ParallelFor(starts_.back(), kGrainElements, [&](int64_t begin, int64_t end) {
      for (size_t i = std::ranges::lower_bound(starts_, begin) - starts_.begin(); starts_[i] < end;
           ++i) {
        const auto [parameter, offset, count] = pieces_[i];
        parameters_[parameter].Visit(
            offset, count, [&](const auto& loops, const auto& run) { visit(i, loops, run); });
      }
    });
  }

  void Commit() const {
    for (const ParameterArrays& parameter : parameters_) parameter.Commit();
  }

 private:
  std::vector<ParameterArrays> parameters_;
  std::vector<Piece> pieces_;
  std::vector<int64_t> starts_{0};
};

template <auto kLoopOf>
void OnePass(const KernelCall& call) {
  const Pieces pieces(call);
  pieces.ForEach([](size_t, const auto& loops, const auto& run) { kLoopOf(loops)(run); });
  pieces.Commit();
}

void Lamb(const KernelCall& call) {
  const Pieces pieces(call);
  std::vector<LambNorms> parts(pieces.all().size());
  std::vector<LambNorms> totals(call.attrs.As<UpdateAttrs>().count);
  pieces.ForEach(
      [&](size_t i, const auto& loops, const auto& run) { parts[i] = loops.lamb_measure(run); });
  for (size_t i = 0; i < parts.size(); ++i) {
    LambNorms& total = totals[pieces.all()[i].parameter];
    total.param += parts[i].param;
    total.direction += parts[i].direction;
  }
  pieces.ForEach([&](size_t i, const auto& loops, auto run) {
    const auto [param, direction] = totals[pieces.all()[i].parameter];
    run.options.trust = update::LambTrust(param, direction);
    loops.lamb_move(run);
  });
  pieces.Commit();
}

const CpuKernel kSgd("sgd_update", OnePass<[](auto& loops) { return loops.sgd; }>);
const CpuKernel kAdam("adam_update", OnePass<[](auto& loops) { return loops.adam; }>);
const CpuKernel kRmsProp("rmsprop_update", OnePass<[](auto& loops) { return loops.rmsprop; }>);
const CpuKernel kAdagrad("adagrad_update", OnePass<[](auto& loops) { return loops.adagrad; }>);
const CpuKernel kAdadelta("adadelta_update", OnePass<[](auto& loops) { return loops.adadelta; }>);
const CpuKernel kLamb("lamb_update", Lamb);

}  // namespace
}  // namespace oneflow::cpu
