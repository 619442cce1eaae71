#include "oneflow/distributed/global/layout_search.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "oneflow/distributed/global/execution.h"
#include "oneflow/distributed/global/min_sum.h"
#include "oneflow/distributed/global/pieces.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/global.h"
#include "oneflow/ops/view.h"

namespace oneflow::global {
namespace {

// Beyond this many for one call, further axes of the mesh keep the op's own choice.
constexpr size_t kMostOptions = 128;
constexpr size_t kFixed = SIZE_MAX;

// An sbp that depends on one choice of the search, or on none.
struct Varying {
  static Varying Fixed(NdSbp sbp) { return {kFixed, {std::move(sbp)}}; }
  Varying Mapped(FunctionRef<NdSbp(const NdSbp&)> map) const {
    Varying result{choice, {}};
    for (const NdSbp& sbp : sbps) result.sbps.push_back(map(sbp));
    return result;
  }

  size_t choice;
  std::vector<NdSbp> sbps;  // For each option.
};

// Every mix of one of `legal` for each axis. The first is `start`.
std::vector<Signature> Mixes(const Signature& start, const std::vector<AxisSignature>& legal,
                             const Placement& placement) {
  std::vector<Signature> mixes{start};
  for (size_t axis = 0; axis < placement.mesh.size(); ++axis) {
    const size_t count = mixes.size();
    if (placement.mesh[axis] == 1 || count * legal.size() > kMostOptions) continue;
    for (size_t i = 0; i < count; ++i) {
      for (const AxisSignature& other : legal) {
        Signature mix = mixes[i];
        for (size_t operand = 0; operand < mix.size(); ++operand)
          mix[operand][axis] = other[operand];
        if (mix != mixes[i]) mixes.push_back(std::move(mix));
      }
    }
  }
  return mixes;
}

class Search {
 public:
  explicit Search(const SearchCosts& costs) : costs_(costs) {}

  void Run(std::span<DeferredCall> calls, TensorSpan parameters) {
    for (const Tensor& parameter : parameters) AddParameter(parameter);
    std::vector<size_t> choices;
    for (const DeferredCall& call : calls) {
      choices.push_back(call.signature ? options_.size() : kFixed);
      call.signature ? AddSigned(call) : AddOther(call);
    }
    const std::vector<size_t> chosen = Minimize(problem_, std::vector<size_t>(options_.size()));
    for (size_t i = 0; i < parameters.size(); ++i)
      Respread(parameters[i], options_[i][chosen[i]][0]);
    for (size_t i = 0; i < calls.size(); ++i) {
      if (choices[i] != kFixed)
        calls[i].signature = std::make_shared<Signature>(options_[choices[i]][chosen[choices[i]]]);
    }
  }

 private:
  Varying OperandOf(size_t choice, size_t operand) const {
    Varying result{choice, {}};
    for (const Signature& option : options_[choice]) result.sbps.push_back(option[operand]);
    return result;
  }

  void AddParameter(const Tensor& parameter) {
    std::vector<AxisSignature> legal{{kBroadcast}};
    for (Sbp dim = 0; dim < parameter.rank(); ++dim) legal.push_back({dim});
    const size_t choice = options_.size();
    options_.push_back(Mixes({SbpOf(parameter)}, legal, PlacementOf(parameter.device())));
    // Other things being equal, it stays as it is.
    problem_.singles.emplace_back(options_.back().size(), 1)[0] = 0;
    Adopt(parameter, OperandOf(choice, 0));
  }

  void AddSigned(const DeferredCall& deferred) {
    const OpCall call = deferred.call();
    const Labels labels(call, deferred.outputs);
    const Device device = GlobalDeviceOf(call, deferred.outputs);
    const Placement& placement = PlacementOf(device);
    const size_t choice = options_.size();
    const auto legal = LegalSignatures(labels, placement);
    options_.push_back(IsOptimizerUpdate(call.op) ? std::vector<Signature>{*deferred.signature}
                                                  : Mixes(*deferred.signature, legal, placement));
    int64_t elements = 0;
    for (size_t i = 0; i < labels.dims.size(); ++i)
      elements = std::max(elements, labels.operand(i) ? labels.operand(i).numel() : 0);
    std::vector<double>& work = problem_.singles.emplace_back();
    for (const Signature& option : options_.back()) {
      work.push_back(costs_.arithmetic_step * labels.intensity * static_cast<double>(elements));
      for (size_t axis = 0; axis < placement.mesh.size(); ++axis) {
        if (std::ranges::any_of(option, [&](const NdSbp& sbp) { return IsSplit(sbp[axis]); }))
          work.back() /= static_cast<double>(placement.mesh[axis]);
      }
    }
    for (size_t i = 0; i < call.inputs.size(); ++i)
      AddRead(call.inputs[i], device, OperandOf(choice, i));
    for (size_t i = 0; i < deferred.outputs.size(); ++i) {
      const Varying sbp = OperandOf(choice, call.inputs.size() + i);
      call.dest && !deferred.adopts ? AddWrite(*call.dest, sbp) : Adopt(deferred.outputs[i], sbp);
    }
  }

  void AddOther(const DeferredCall& call) {
    const Tensor& output = call.outputs[0];
    const Device device = output.device();
    if (call.inputs.empty()) {
      storages_[&output.storage()] = std::nullopt;
      if (call.op->is_random) undrawn_.insert(&output.storage());
    } else if (call.op == &ops::kToGlobal) {
      const bool keeps_partial = call.attrs.As<ops::ToGlobalAttrs>().keeps_partial;
      Varying sbp =
          call.inputs.size() > 1 ? Seen(call.inputs[1]) : Varying::Fixed(call.attrs.List());
      if (call.inputs.size() > 1 && !keeps_partial)
        sbp = sbp.Mapped([](const NdSbp& each) { return WithoutPartial(each); });
      AddRead(call.inputs[0], device, sbp);
      Adopt(output, sbp);
    } else if (call.op->name == "assign" && IsGlobal(call.inputs[1]) &&
               call.inputs[1].device() == device) {
      const Tensor source = ops::Expand(call.inputs[1], output.shape());
      call.adopts ? Adopt(output, Seen(source)) : AddRead(source, device, Seen(output));
    } else if (!call.dest || !StorageSbp(output)) {
      storages_[&output.storage()] = Varying::Fixed(ShardOf(output).sbp);
    }
  }

  // Nothing for a fill.
  std::optional<Varying> StorageSbp(const Tensor& tensor) const {
    const Shard& shard = ShardOf(tensor);
    if (shard.traced() && !shard.traced()->read_as.empty())
      return Varying::Fixed(shard.traced()->read_as);
    const auto found = storages_.find(&tensor.storage());
    if (found != storages_.end()) return found->second;
    return shard.fill ? std::nullopt : std::optional(Varying::Fixed(shard.sbp));
  }

  Varying Seen(const Tensor& tensor) const {
    return StorageSbp(tensor)
        .value_or(Varying::Fixed(AllBroadcast(PlacementOf(tensor.device()))))
        .Mapped([&](const NdSbp& sbp) { return WindowOf(tensor, ShardOf(tensor), sbp).sbp; });
  }

  void Adopt(const Tensor& tensor, const Varying& sbp) {
    storages_[&tensor.storage()] =
        sbp.Mapped([&](const NdSbp& each) { return StorageSbpFor(tensor, each); });
  }

  double BoxingCost(const TensorMeta& meta, const Spread& from, const Spread& to) const {
    double cost = 0;
    for (const Hop& hop : RouteOf(meta.shape, from, to)) {
      const double bytes = ElementsSent(meta.shape, hop) * static_cast<double>(SizeOf(meta.dtype));
      // Even a local move is a pass over the piece.
      cost += bytes > 0
                  ? costs_.collective + bytes / static_cast<double>(PlacementOf(to.device).size())
                  : costs_.arithmetic_step;
    }
    return cost;
  }

  void AddRead(const Tensor& tensor, Device device, const Varying& wanted) {
    const std::optional<Varying> held = IsGlobal(tensor) ? StorageSbp(tensor) : std::nullopt;
    if (tensor && undrawn_.erase(&tensor.storage()) > 0 && device == tensor.device())
      Adopt(tensor, wanted.Mapped([](const NdSbp& each) { return WithoutPartial(each); }));
    if (!held) return;
    const Shard& shard = ShardOf(tensor);
    const Device own = tensor.device();
    AddCost(*held, wanted, [&](const NdSbp& from, const NdSbp& to) {
      const Window window = WindowOf(tensor, shard, from);
      return BoxingCost(shard.whole, {own, from}, {own, window.storage_sbp}) +
             BoxingCost(tensor.meta(), {own, window.sbp}, {device, to});
    });
  }

  void AddWrite(const Tensor& dest, const Varying& result) {
    AddCost(Seen(dest), result, [&](const NdSbp& to, const NdSbp& from) {
      return BoxingCost(dest.meta(), {dest.device(), from}, {dest.device(), to});
    });
    if (!StorageSbp(dest)) storages_[&dest.storage()] = Varying::Fixed(ShardOf(dest).sbp);
  }

  void AddCost(const Varying& a, const Varying& b,
               FunctionRef<double(const NdSbp&, const NdSbp&)> cost) {
    if (a.choice > b.choice)
      return AddCost(b, a, [&](const NdSbp& x, const NdSbp& y) { return cost(y, x); });
    if (a.choice == kFixed) return;
    if (b.choice == kFixed || b.choice == a.choice) {
      for (size_t i = 0; i < a.sbps.size(); ++i)
        problem_.singles[a.choice][i] += cost(a.sbps[i], b.sbps[b.choice == kFixed ? 0 : i]);
      return;
    }
    // Many options give an operand the same sbp.
    const auto first_like = [](const std::vector<NdSbp>& sbps, size_t index) {
      return static_cast<size_t>(std::ranges::find(sbps, sbps[index]) - sbps.begin());
    };
    const size_t width = b.sbps.size();
    std::vector<size_t> columns(width);
    for (size_t j = 0; j < width; ++j) columns[j] = first_like(b.sbps, j);
    std::vector<double> table(a.sbps.size() * width);
    for (size_t i = 0; i < a.sbps.size(); ++i) {
      const size_t row = first_like(a.sbps, i);
      for (size_t j = 0; j < width; ++j) {
        table[i * width + j] = row < i || columns[j] < j ? table[row * width + columns[j]]
                                                         : cost(a.sbps[i], b.sbps[j]);
      }
    }
    problem_.pairs.push_back({a.choice, b.choice, std::move(table)});
  }

  SearchCosts costs_;
  MinSumProblem problem_;
  std::vector<std::vector<Signature>> options_;  // Of each parameter, then of each call.
  std::unordered_map<const Storage*, std::optional<Varying>> storages_;
  std::unordered_set<const Storage*> undrawn_;
};

}  // namespace

// The host may rebind the tensors, or write to the local ones, before the call runs.
DeferredCall::DeferredCall(const OpCall& call, TensorSpan results, bool adopts)
    : op(&call.op),
      attrs(call.attrs),
      dest(call.dest ? call.dest->Detached() : Tensor()),
      generator(Ref<Generator>::Share(call.generator)),
      adopts(adopts) {
  for (const Tensor& input : call.inputs) {
    if (!input || (call.dest && input.is(*call.dest))) {
      inputs.push_back(input ? dest : input);
    } else {
      inputs.push_back(IsGlobal(input) ? input.Detached() : ops::Clone(input));
    }
  }
  for (const Tensor& result : results) outputs.push_back(result.Detached());
  if (HasSignature(call))
    signature = ChooseSignature(call, results, PlacementOf(GlobalDeviceOf(call, results)), adopts);
}

void SearchLayouts(std::span<DeferredCall> calls, TensorSpan parameters, const SearchCosts& costs) {
  Search(costs).Run(calls, parameters);
}

}  // namespace oneflow::global
