#include "oneflow/distributed/global/rules.h"

#include <cmath>
#include <map>
#include <numeric>
#include <unordered_map>

#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/dispatch/pointwise.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/tensor/shard.h"

namespace oneflow::global {
namespace {

Dims FirstLabels(int64_t count) {
  Dims labels(std::max<int64_t>(count, 0));
  std::iota(labels.begin(), labels.end(), 0);
  return labels;
}

// The labels of a tensor that is broadcast to `shape`.
Dims Broadcast(const Tensor& tensor, const Dims& shape, const Dims& labels) {
  Dims own;
  for (int64_t dim = 0; tensor && dim < tensor.rank(); ++dim) {
    const int64_t at = dim + shape.ssize() - tensor.rank();
    const bool spans = at >= 0 && at < labels.ssize() && tensor.shape()[dim] == shape[at];
    own.push_back(spans ? labels[at] : kNoLabel);
  }
  return own;
}

void LabelAll(Labels& rule, const Dims& labels) { std::ranges::fill(rule.dims, labels); }

void Elementwise(Labels& rule) {
  const Dims& shape = rule.outputs[0].shape();
  rule.output() = FirstLabels(shape.ssize());
  for (size_t i = 0; i < rule.call.inputs.size(); ++i)
    rule.input(i) = Broadcast(rule.call.inputs[i], shape, rule.output());
}

// The terms of a sum can be scaled one by one only by a known, finite number: times infinity, terms
// of two signs would make a NaN.
void Pointwise(Labels& rule) {
  Elementwise(rule);
  const auto attrs = rule.call.attrs.As<pointwise::PointwiseAttrs>();
  const auto number = [&](int slot) {
    if (!Contains(attrs.scalar_slots, slot)) return std::nan("");
    return Scalar::Load(&attrs.scalars[slot], static_cast<DType>(attrs.compute_dtype)).To<double>();
  };
  const std::string_view name = rule.call.op.name;
  if (name == "add" || name == "sub" || (name == "add_scaled" && std::isfinite(number(2))))
    rule.linear = {{0, 1}};
  if (name == "neg" || (name == "mul" && std::isfinite(number(1))) ||
      (name == "true_divide" && std::isfinite(1 / number(1))) ||
      (name == "masked_scale" && std::isfinite(number(2)))) {
    rule.linear = {{0}};
  }
  if (name == "mul" && std::isfinite(number(0))) rule.linear = {{1}};
}

void Copy(Labels& rule) {
  Elementwise(rule);
  rule.linear = {{0}};
}

// With `kSums`, the result over a split dimension is the sum of those over its parts.
template <bool kSums, bool kLinear = kSums>
void Reduce(Labels& rule) {
  const auto attrs = rule.call.attrs.As<ReduceAttrs>();
  for (int64_t dim = 0; dim < rule.call.inputs[0].rank(); ++dim) {
    const bool reduced = Contains(attrs.dims, dim);
    rule.input(0).push_back(reduced && !kSums ? kNoLabel : dim);
    if (!reduced || attrs.keepdim) rule.output().push_back(reduced ? kNoLabel : dim);
  }
  if (kLinear) rule.linear = {{0}};
}

// Each piece is divided by the count of the whole.
TensorList RunMean(const PieceCall& call) {
  const Tensor& input = call.whole.inputs[0];
  auto attrs = call.whole.attrs.As<ReduceAttrs>();
  int64_t count = 1;
  bool is_cut = false;
  for (int64_t dim = 0; dim < input.rank(); ++dim) {
    if (!Contains(attrs.dims, dim)) continue;
    count *= input.shape()[dim];
    is_cut |= call.inputs[0].shape()[dim] != input.shape()[dim];
  }
  if (!is_cut) return RunOnPieces(call, call.whole.attrs);
  const DType dtype = std::exchange(attrs.dtype, ComputeType(attrs.dtype));
  return {ops::Cast(ops::Div(Apply(*FindOp("sum"), call.inputs, Attrs(attrs)), count), dtype)};
}

template <bool kLinear>
void Along(Labels& rule) {
  const Dims& shape = rule.outputs[0].shape();
  Dims labels = FirstLabels(shape.ssize());
  if (!labels.empty()) labels[rule.call.attrs.As<AlongAttrs>().dim] = kNoLabel;
  LabelAll(rule, labels);
  // A join may be given an empty vector among tensors of any rank.
  for (size_t i = 0; i < rule.call.inputs.size(); ++i) {
    if (rule.call.inputs[i].rank() != shape.ssize()) rule.input(i).clear();
  }
  if (kLinear) rule.linear = {FirstLabels(std::ssize(rule.call.inputs))};
}

void Matmul(Labels& rule) {
  const TensorSpan inputs = rule.call.inputs;
  const int64_t rank = inputs[0].rank();
  const int64_t columns = rank - 1;
  const int64_t inner = rank;
  rule.output() = rule.input(0) = FirstLabels(rank);
  rule.input(0).back() = inner;
  rule.input(1) = FirstLabels(inputs[1].rank() - 2);
  const bool transposed = rule.call.attrs.As<MatmulAttrs>().transpose_b;
  rule.input(1).push_back(transposed ? columns : inner);
  rule.input(1).push_back(transposed ? inner : columns);
  rule.input(2) = Broadcast(inputs[2], rule.outputs[0].shape(), rule.output());
  rule.addend = 2;
  const int64_t largest = std::max({inputs[0].numel(), inputs[1].numel(), rule.outputs[0].numel()});
  rule.intensity = static_cast<double>(rule.outputs[0].numel()) /
                   static_cast<double>(std::max<int64_t>(largest, 1)) *
                   static_cast<double>(inputs[0].size(-1));
}

// The three ways of reading a convolution differ in which operand is which.
template <size_t kImages, size_t kWeight, size_t kResult>
void Convolution(Labels& rule) {
  enum : uint8_t { kBatch, kIn, kOut };
  const size_t last = rule.dims.size() - 1;
  const bool grouped = rule.call.attrs.As<ConvAttrs>().groups > 1;
  const int64_t in = grouped ? kNoLabel : int64_t{kIn};
  const int64_t out = grouped ? kNoLabel : int64_t{kOut};
  const size_t weight = std::min(kWeight, last);
  rule.dims[std::min(kImages, last)] = {kBatch, in};
  rule.dims[weight] = {out, in};
  rule.dims[std::min(kResult, last)] = {kBatch, out};
  if (rule.call.inputs.size() == 3) {
    rule.input(2) = {out};
    rule.addend = 2;
  }
  rule.needs_elements = Bit(kIn) | Bit(kOut);
  rule.intensity = static_cast<double>(rule.operand(weight).numel()) /
                   static_cast<double>(rule.operand(weight).size(0));
}
constexpr size_t kOutput = 3;

void Pool(Labels& rule) { LabelAll(rule, {0, 1}); }

// Statistics over a split batch are worked out in ordinary ops instead.
void BatchNorm(Labels& rule) {
  constexpr int64_t kChannels = 1;
  const bool training = rule.call.attrs.As<BatchNormAttrs>().training;
  for (size_t i = 0; i < rule.dims.size(); ++i) {
    const Tensor& operand = rule.operand(i);
    if (!operand) continue;
    rule.dims[i] = operand.rank() == 1 ? Dims{kChannels} : Dims{training ? kNoLabel : 0, kChannels};
  }
  rule.needs_elements = Bit(kChannels);
  // Outside training, the forward op only passes the running statistics on.
  if (rule.call.op.name == "batch_norm") rule.whole_outputs = 0b110;
}

template <size_t kRowInputs>
void LayerNorm(Labels& rule) {
  const int64_t leading = rule.outputs[0].rank() - rule.call.attrs.As<LayerNormAttrs>().num_dims;
  std::fill_n(rule.dims.begin(), kRowInputs, rule.output() = FirstLabels(leading));
}

void Attention(Labels& rule) {
  constexpr size_t kMask = 3;
  const Tensor& query = rule.call.inputs[0];
  const Dims leading = FirstLabels(query.rank() - 2);
  LabelAll(rule, leading);
  rule.input(kMask) = Broadcast(rule.call.inputs[kMask], query.shape(), leading);
  rule.intensity = static_cast<double>(2 * rule.call.inputs[1].size(-2));
}

void Rows(Labels& rule) { LabelAll(rule, {0}); }

// Labels the tensor that is indexed, and returns the labels of the points that are visited. Those
// that an index tensor chooses have one only if `chosen`.
Dims LabelPoints(Labels& rule, bool chosen) {
  const Dims points = rule.call.attrs.List(0);
  const Dims walks = rule.call.attrs.List(1);
  const Dims& shape = rule.call.inputs[0].shape();
  Dims labels(points.size(), kNoLabel);
  rule.input(0) = Dims(shape.size(), kNoLabel);
  for (int64_t dim = 0; dim < points.ssize(); ++dim) {
    if (walks[dim] < 0 && chosen) labels[dim] = dim;
    if (walks[dim] >= 0 && shape[walks[dim]] == points[dim])
      labels[dim] = rule.input(0)[walks[dim]] = dim;
  }
  for (size_t i = 1; i < rule.call.inputs.size(); ++i)
    rule.input(i) = Broadcast(rule.call.inputs[i], points, labels);
  return labels;
}

void Take(Labels& rule) {
  rule.output() = LabelPoints(rule, true);
  rule.linear = {{0}};
}

void Put(Labels& rule) {
  LabelPoints(rule, rule.call.attrs.As<IndexAttrs>().accumulate);
  rule.output() = rule.input(0);
  rule.addend = 0;
  rule.linear = {{0, 1}};
}

// The same attributes with another first list, which is as long as the old one.
Attrs WithFirstList(const Attrs& attrs, const Dims& list) {
  std::vector<int64_t> words(attrs.words().begin(), attrs.words().end());
  std::ranges::copy(list, words.begin() + static_cast<ptrdiff_t>(attrs.num_fields()) + 1);
  return Attrs::FromWords(words, attrs.num_fields());
}

TensorList RunWithOwnShape(const PieceCall& call) {
  return RunOnPieces(call, WithFirstList(call.whole.attrs, call.shape));
}

TensorList RunPut(const PieceCall& call) {
  Dims points = call.whole.attrs.List(0);
  const Dims walks = call.whole.attrs.List(1);
  const auto shorten = [&](size_t input, int64_t own_dim, int64_t dim) {
    const int64_t length = call.inputs[input].shape()[own_dim];
    if (length != call.whole.inputs[input].shape()[own_dim]) points[dim] = length;
  };
  for (int64_t dim = 0; dim < points.ssize(); ++dim) {
    if (walks[dim] >= 0) shorten(0, walks[dim], dim);
    for (size_t i = 1; i < call.inputs.size(); ++i) {
      const int64_t own_dim = dim + call.inputs[i].rank() - points.ssize();
      if (own_dim >= 0) shorten(i, own_dim, dim);
    }
  }
  return RunOnPieces(call, WithFirstList(call.whole.attrs, points));
}

TensorList RunCopy(const PieceCall& call) {
  const TensorMeta& whole = call.whole_outputs[0].meta();
  return RunOnPieces(call, Attrs(NewTensorAttrs{whole.dtype, whole.device.local()}, call.shape,
                                 PieceStrides(call.shape, whole)));
}

TensorList RunArange(const PieceCall& call) {
  auto attrs = call.whole.attrs.As<ArangeAttrs>();
  attrs.device = attrs.device.get().local();
  return RunOnPieces(call, Attrs(attrs));
}

Rule FindRule(const OpExpr& op) {
  static const std::map<std::string_view, Rule> rules = {
      {"copy", {Copy, RunCopy}},
      {"arange", {nullptr, RunArange}},
      {"sum", {Reduce<true>}},
      {"mean", {Reduce<true>, RunMean}},
      {"square_sum", {Reduce<true, false>}},
      {"prod", {Reduce<false>}},
      {"amax", {Reduce<false>}},
      {"amin", {Reduce<false>}},
      {"argmax", {Reduce<false>}},
      {"argmin", {Reduce<false>}},
      {"cat", {Along<true>}},
      {"cumsum", {Along<true>}},
      {"argsort", {Along<false>}},
      {"softmax", {Along<false>}},
      {"softmax_backward", {Along<false>}},
      {"log_softmax", {Along<false>}},
      {"log_softmax_backward", {Along<false>}},
      {"take", {Take, RunWithOwnShape}},
      {"put", {Put, RunPut}},
      {"matmul", {Matmul}},
      {"conv2d", {Convolution<0, 1, kOutput>}},
      {"conv2d_input_grad", {Convolution<kOutput, 1, 0>, RunWithOwnShape}},
      {"conv2d_weight_grad", {Convolution<0, kOutput, 1>, RunWithOwnShape}},
      {"max_pool2d", {Pool}},
      {"max_pool2d_backward", {Pool}},
      {"avg_pool2d", {Pool}},
      {"avg_pool2d_backward", {Pool}},
      {"batch_norm", {BatchNorm}},
      {"batch_norm_backward", {BatchNorm}},
      {"layer_norm", {LayerNorm<1>}},
      {"layer_norm_backward", {LayerNorm<2>}},
      {"attention", {Attention}},
      {"attention_backward", {Attention}},
      {"cross_entropy", {Rows}},
      {"cross_entropy_backward", {Rows}},
  };
  if (IsPointwise(op)) return {Pointwise};
  const auto found = rules.find(op.name);
  return found == rules.end() ? Rule{} : found->second;
}

}  // namespace

Labels::Labels(const OpCall& call, TensorSpan outputs)
    : call(call), outputs(outputs), dims(call.inputs.size() + outputs.size()) {
  if (const auto label = RuleOf(call.op).label) label(*this);
}

const Rule& RuleOf(const OpExpr& op) {
  // Guarded by the host lock.
  static auto& known = *new std::unordered_map<const OpExpr*, Rule>;
  const auto found = known.find(&op);
  return found != known.end() ? found->second : known[&op] = FindRule(op);
}

TensorList RunOnPieces(const PieceCall& call, const Attrs& attrs) {
  TensorList outputs;
  RunBelow(Level::kGlobal, {call.whole.op, call.inputs, attrs, call.dest}, outputs);
  return outputs;
}

bool IsPointwise(const OpExpr& op) { return op.family_data && !op.writes; }
bool IsOptimizerUpdate(const OpExpr& op) { return op.family_data && op.writes; }

}  // namespace oneflow::global
