#include "oneflow/distributed/global/signature.h"

#include <algorithm>
#include <unordered_map>

#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/distributed/global/pieces.h"

namespace oneflow::global {
namespace {

constexpr size_t kMostCached = 8192;
// A pointwise op's later attributes are its numbers, which come and go, and matter only to sums.
constexpr size_t kPointwiseKeyWords = 3;

constinit int64_t forced = -1;
constinit int64_t most_legal = 0;

// Casting the pieces of a sum must not lose what casting the sum would keep.
bool CarriesSums(const Tensor& input, const Tensor& output) {
  return IsGlobal(input) && (input.dtype() == output.dtype() ||
                             (IsFloating(input.dtype()) &&
                              PromoteTypes(input.dtype(), output.dtype()) == output.dtype()));
}

// Makes the addend partial too, and returns whether that can be done.
bool CountAddendOnce(const Labels& labels, AxisSignature& signature) {
  if (!labels.addend || !labels.call.inputs[*labels.addend]) return true;
  if (signature[labels.call.inputs.size()] != kPartial) return true;
  signature[*labels.addend] = kPartial;
  return IsGlobal(labels.call.inputs[*labels.addend]);
}

std::optional<AxisSignature> SplitBy(const Labels& labels, int64_t label, int64_t ranks) {
  const size_t num_inputs = labels.call.inputs.size();
  AxisSignature signature;
  bool is_used = false;
  for (size_t i = 0; i < labels.dims.size(); ++i) {
    const Dims& dims = labels.dims[i];
    const int64_t dim = std::ranges::find(dims, label) - dims.begin();
    if (dim < dims.ssize() && labels.operand(i)) {
      if (label < kMaxRank && Contains(labels.needs_elements, label) &&
          labels.operand(i).shape()[dim] < ranks) {
        return std::nullopt;
      }
      is_used = true;
      signature.push_back(dim);
    } else {
      const bool sums =
          i >= num_inputs && !Contains(labels.whole_outputs, static_cast<int64_t>(i - num_inputs));
      signature.push_back(sums ? kPartial : kBroadcast);
    }
  }
  if (!is_used || !CountAddendOnce(labels, signature)) return std::nullopt;
  return signature;
}

// What each rank sends, in tensors of the operand's size. Moves that send nothing still cost a
// little, so that a tensor stays as it is when that is as good.
double CostOf(Sbp from, Sbp to, int64_t parts) {
  constexpr double kLittle = 1e-9;
  if (from == to) return 0;
  const Move move = MoveBetween(from, to);
  if (move == Move::kSlice) return kLittle;
  if (move == Move::kKeepFirst) return 2 * kLittle;
  // Padding only puts off a sum of the whole tensor.
  return ShareSent(move == Move::kPad ? Move::kAllReduce : move, parts) + 3 * kLittle;
}

// How an operand lies, and what moving it weighs.
struct Held {
  size_t operand;
  NdSbp sbp;
  double bytes;
};

std::vector<Held> HeldOperands(const OpCall& call, const Placement& placement, bool adopts) {
  std::vector<Held> held;
  const auto add = [&](size_t operand, const Tensor& tensor) {
    Held each{operand, ReadWindow(tensor).sbp,
              static_cast<double>(std::max<int64_t>(tensor.numel(), 1) * SizeOf(tensor.dtype()))};
    for (size_t axis = 0; axis < each.sbp.size(); ++axis) {
      if (IsSplit(each.sbp[axis])) each.bytes /= static_cast<double>(placement.mesh[axis]);
    }
    held.push_back(std::move(each));
  };
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (IsGlobal(call.inputs[i]) && !ShardOf(call.inputs[i]).fill) add(i, call.inputs[i]);
  }
  if (call.dest && !adopts) add(call.inputs.size(), *call.dest);
  return held;
}

Signature Cheapest(const OpCall& call, TensorSpan outputs, const Placement& placement,
                   bool adopts) {
  const Labels labels(call, outputs);
  const std::vector<AxisSignature> legal = LegalSignatures(labels, placement);
  const std::vector<Held> held = HeldOperands(call, placement, adopts);
  most_legal = std::max(most_legal, std::ssize(legal));
  Signature signature(labels.dims.size());
  for (size_t axis = 0; axis < placement.mesh.size(); ++axis) {
    const int64_t parts = placement.mesh[axis];
    const auto cost = [&](const AxisSignature& candidate) {
      double total = 0;
      for (const Held& each : held) {
        const Sbp now = each.sbp[axis];
        const Sbp wanted = candidate[each.operand];
        const double bytes = each.bytes * static_cast<double>(IsSplit(now) ? parts : 1);
        const bool is_input = each.operand < call.inputs.size();
        total += bytes * (is_input ? CostOf(now, wanted, parts) : CostOf(wanted, now, parts));
      }
      return total;
    };
    const AxisSignature& best = forced < 0 ? *std::ranges::min_element(legal, {}, cost)
                                           : legal[(forced + axis) % legal.size()];
    for (size_t i = 0; i < best.size(); ++i) signature[i].push_back(best[i]);
  }
  return signature;
}

// Each parameter is updated where it lies, and its gradient and state come to it.
Signature ForUpdate(const OpCall& call, const Placement& placement) {
  const auto attrs = call.attrs.As<UpdateAttrs>();
  Signature signature(call.inputs.size(), AllBroadcast(placement));
  // LAMB takes the norm of each whole parameter.
  if (call.op.name == "lamb_update") return signature;
  for (int64_t i = 0; i < attrs.count; ++i) {
    const Tensor& param = call.inputs[attrs.InputOf(UpdateAttrs::kParams, i)];
    if (!IsGlobal(param)) continue;
    const NdSbp sbp = WithoutPartial(SbpOf(param));
    for (int list = 0; attrs.InputOf(list, i) < signature.size(); ++list) {
      if (list != UpdateAttrs::kSteps) signature[attrs.InputOf(list, i)] = sbp;
    }
  }
  return signature;
}

using Key = SmallVector<int64_t, 48>;

struct KeyHash {
  size_t operator()(const Key& key) const {
    return std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(key.data()), key.size() * sizeof(int64_t)});
  }
};

void AppendToKey(Key& key, const Tensor& tensor) {
  constexpr int64_t kLocal = kPartial - 1;
  constexpr int64_t kAbsent = kPartial - 2;
  if (!IsGlobal(tensor)) {
    key.push_back(tensor ? kLocal : kAbsent);
    return;
  }
  const bool is_fill = ShardOf(tensor).fill.has_value();
  key.push_back(tensor.rank() << 16 | static_cast<int64_t>(tensor.dtype()) << 1 |
                static_cast<int64_t>(is_fill));
  key.append(tensor.shape().begin(), tensor.shape().end());
  const Window window = ReadWindow(tensor);
  key.append(window.sbp.begin(), window.sbp.end());
}

}  // namespace

std::vector<AxisSignature> LegalSignatures(const Labels& labels, const Placement& placement) {
  std::vector<AxisSignature> legal{AxisSignature(labels.dims.size(), kBroadcast)};
  int64_t last_label = kNoLabel;
  for (const Dims& dims : labels.dims) {
    for (const int64_t label : dims) last_label = std::max(last_label, label);
  }
  for (int64_t label = 0; label <= last_label; ++label) {
    if (auto signature = SplitBy(labels, label, placement.size())) legal.push_back(*signature);
  }
  for (const Dims& inputs : labels.linear) {
    AxisSignature signature(labels.call.inputs.size(), kBroadcast);
    signature.resize(labels.dims.size(), kPartial);
    const bool holds = std::ranges::all_of(inputs, [&](int64_t input) {
      signature[input] = kPartial;
      return CarriesSums(labels.call.inputs[input], labels.outputs[0]);
    });
    if (holds && CountAddendOnce(labels, signature)) legal.push_back(signature);
  }
  return legal;
}

std::shared_ptr<const Signature> ChooseSignature(const OpCall& call, TensorSpan outputs,
                                                 const Placement& placement, bool adopts) {
  if (IsOptimizerUpdate(call.op)) return std::make_shared<Signature>(ForUpdate(call, placement));
  if (forced >= 0) return std::make_shared<Signature>(Cheapest(call, outputs, placement, adopts));
  // Guarded by the host lock.
  static auto& cache = *new std::unordered_map<Key, std::shared_ptr<const Signature>, KeyHash>;
  Key key{reinterpret_cast<intptr_t>(&call.op), reinterpret_cast<intptr_t>(&placement),
          std::ssize(call.inputs), static_cast<int64_t>(adopts)};
  for (const Tensor& input : call.inputs) AppendToKey(key, input);
  if (call.dest) AppendToKey(key, *call.dest);
  std::span<const int64_t> words = call.attrs.words();
  if (IsPointwise(call.op) && std::ranges::count(key, kPartial) == 0)
    words = words.first(kPointwiseKeyWords);
  key.append(words.begin(), words.end());
  if (const auto found = cache.find(key); found != cache.end()) return found->second;
  if (cache.size() == kMostCached) cache.clear();
  return cache[key] = std::make_shared<Signature>(Cheapest(call, outputs, placement, adopts));
}

int64_t ForceSignature(int64_t number) {
  forced = number;
  return std::exchange(most_legal, 0);
}

}  // namespace oneflow::global
