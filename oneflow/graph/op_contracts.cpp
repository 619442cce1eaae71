#include "oneflow/graph/op_contracts.h"

#include <algorithm>

#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/dispatch/pointwise_functors.h"
#include "oneflow/dispatch/special_attrs.h"
#include "oneflow/graph/node_ops.h"

namespace oneflow::graph {
namespace {

// A node's inputs, with the words for what a contract asks of them. An absent one fits anything.
class Call {
 public:
  explicit Call(const Node& node) : node(node) {}

  const Dims& shape(size_t input) const { return node.inputs[input].meta.shape; }
  int64_t rank(size_t input) const { return shape(input).ssize(); }
  DType dtype(size_t input) const { return node.inputs[input].meta.dtype; }
  bool has(size_t input) const { return node.inputs[input].present(); }
  bool Shaped(size_t input, const Dims& expected) const {
    return !has(input) || shape(input) == expected;
  }
  bool Floating(size_t input) const { return IsFloating(dtype(input)); }
  bool Alike(size_t a, size_t b) const { return shape(a) == shape(b) && dtype(a) == dtype(b); }
  bool HasDim(int64_t dim) const { return dim >= 0 && dim < std::max<int64_t>(rank(0), 1); }
  Dims Leading(size_t input, int64_t dropped) const {
    return {shape(input).begin(), shape(input).end() - dropped};
  }
  int64_t FromEnd(size_t input, int64_t back) const { return shape(input)[rank(input) - back]; }
  Dims List(int index) const { return node.attrs.List(index); }
  template <class T>
  T attrs() const {
    return node.attrs.As<T>();
  }

  const Node& node;
};

bool IsSmall(int64_t value, int64_t least) { return value >= least && value <= INT32_MAX; }

bool Anything(const Call&) { return true; }

bool New(const Call& call) {
  const Dims shape = call.List(0);
  CheckedNumel(shape);
  return shape.size() == call.List(1).size() && (!call.node.is("copy") || shape == call.shape(0));
}

bool Random(const Call& call) {
  const auto attrs = call.attrs<RandomAttrs>();
  CheckedNumel(call.List(0));
  return IsFloating(attrs.dtype) || attrs.distribution.get() >= Distribution::kInteger;
}

bool Reduce(const Call& call) {
  const DType dtype = call.attrs<ReduceAttrs>().dtype;
  return PromoteTypes(call.dtype(0), dtype) == dtype &&
         (!call.node.is("mean") || IsFloating(dtype));
}

bool ArgExtreme(const Call& call) {
  const auto attrs = call.attrs<ReduceAttrs>();
  const bool along_one = std::has_single_bit(attrs.dims);
  const int64_t dim = std::countr_zero(attrs.dims);
  if (attrs.dtype != DType::kInt64 || !(along_one ? call.HasDim(dim) : ~attrs.dims == 0))
    return false;
  return along_one ? call.rank(0) == 0 || call.shape(0)[dim] > 0 : Product(call.shape(0)) > 0;
}

bool Along(const Call& call) { return call.HasDim(call.attrs<AlongAttrs>().dim); }

bool Softmax(const Call& call) {
  return Along(call) && call.Floating(0) && call.Alike(0, call.node.inputs.size() - 1);
}

bool Argsort(const Call& call) {
  const auto attrs = call.attrs<AlongAttrs>();
  return Along(call) && attrs.count >= 0 &&
         (call.rank(0) == 0 ? attrs.count == 1 : attrs.count <= call.shape(0)[attrs.dim]);
}

bool Cat(const Call& call) {
  const int64_t dim = call.attrs<AlongAttrs>().dim;
  const auto has_dim = [&](const Operand& input) { return dim < input.meta.shape.ssize(); };
  return dim >= 0 && std::ranges::any_of(call.node.inputs, has_dim) &&
         std::ranges::all_of(call.node.inputs, [&](const Operand& input) {
           return has_dim(input) || input.meta.shape == Dims{0};
         });
}

// Each dimension of the source is either walked, within its size, or indexed.
template <size_t kFirstIndex>
bool Select(const Call& call) {
  const Dims shape = call.List(0);
  const Dims walks = call.List(1);
  const Dims indexed = call.List(2);
  if (walks.size() != shape.size() || kFirstIndex + indexed.size() != call.node.inputs.size())
    return false;
  const bool is_empty = CheckedNumel(shape) == 0;
  DimMask used = 0;
  const auto use = [&](int64_t dim) {
    return dim >= 0 && dim < call.rank(0) && !Contains(std::exchange(used, used | Bit(dim)), dim);
  };
  for (size_t i = 0; i < walks.size(); ++i) {
    if (walks[i] != -1 && !(use(walks[i]) && (is_empty || shape[i] <= call.shape(0)[walks[i]])))
      return false;
  }
  for (size_t i = 0; i < indexed.size(); ++i) {
    const size_t input = kFirstIndex + i;
    if (!use(indexed[i]) || call.dtype(input) != DType::kInt64 ||
        !IsBroadcastableTo(call.shape(input), shape))
      return false;
  }
  return std::popcount(used) == call.rank(0);
}

bool Matmul(const Call& call) {
  return call.rank(0) >= 1 && call.rank(1) >= 2 &&
         (call.rank(1) == 2 ||
          (call.rank(0) == call.rank(1) && call.Leading(0, 2) == call.Leading(1, 2)));
}

bool Convolves(const Call& call, const Dims& input, const Dims& weight, const Dims* output) {
  const auto attrs = call.attrs<ConvAttrs>();
  if (input.size() != 4 || weight.size() != 4 || CheckedNumel(weight) == 0 ||
      !IsSmall(attrs.groups, 1) || weight[0] % attrs.groups != 0 ||
      input[1] != CheckedMul(weight[1], attrs.groups) || !call.Floating(0) ||
      call.dtype(0) != call.dtype(1)) {
    return false;
  }
  CheckedNumel(input);
  Dims expected{input[0], weight[0]};
  for (int axis = 0; axis < 2; ++axis) {
    if (!IsSmall(attrs.stride[axis], 1) || !IsSmall(attrs.dilation[axis], 1) ||
        !IsSmall(attrs.padding[axis], 0))
      return false;
    const int64_t slack = CheckedAdd(input[2 + axis], 2 * attrs.padding[axis]) -
                          CheckedMul(attrs.dilation[axis], weight[2 + axis] - 1) - 1;
    if (slack < 0 || input[2 + axis] == 0) return false;
    expected.push_back(slack / attrs.stride[axis] + 1);
  }
  return !output || *output == expected;
}

// `kSide` is the size of the input's images.
template <int64_t PoolAxis::* kSide>
bool Pool(const Call& call) {
  const auto attrs = call.attrs<PoolAttrs>();
  if (call.rank(0) != 4 || call.shape(0)[1] == 0 || call.dtype(0) == DType::kBool) return false;
  for (int i = 0; i < 2; ++i) {
    const PoolAxis& axis = attrs.axes[i];
    if (axis.*kSide != call.shape(0)[2 + i] || !IsSmall(axis.input, 1) ||
        !IsSmall(axis.output, 0) || !IsSmall(axis.kernel, 0) || !IsSmall(axis.stride, 1) ||
        !IsSmall(axis.dilation, 1) || !IsSmall(axis.padding, 0) || axis.padding > axis.kernel / 2) {
      return false;
    }
    // Every window must hold an element.
    if (axis.kernel > 0 &&
        ((axis.output - 1) * axis.stride >= axis.input + axis.padding ||
         (axis.dilation - axis.padding % axis.dilation) % axis.dilation >= axis.input))
      return false;
  }
  return attrs.axes[0].input * attrs.axes[1].input <= INT32_MAX &&
         call.Shaped(call.node.inputs.size() - 1, call.shape(0));
}

bool BatchNormBackward(const Call& call) {
  if (call.rank(0) < 2 || !call.Floating(0) || !call.Alike(0, 1)) return false;
  const Dims channels{call.shape(0)[1]};
  return call.Shaped(2, channels) && call.Shaped(3, channels) && call.Shaped(4, channels);
}

template <size_t kFirstAffine>
bool LayerNorm(const Call& call) {
  const int64_t num_dims = call.attrs<LayerNormAttrs>().num_dims;
  if (num_dims < 1 || num_dims > call.rank(0) || !call.Floating(0) ||
      !call.Alike(0, kFirstAffine - 1))
    return false;
  const Dims normalized(call.shape(0).end() - num_dims, call.shape(0).end());
  return call.Shaped(kFirstAffine, normalized) && call.Shaped(2, normalized);
}

bool Attention(const Call& call) {
  for (size_t i = 0; i < 3; ++i) {
    if (call.rank(i) < 2 || Product(call.shape(i)) == 0 || !call.Floating(i) ||
        call.dtype(i) != call.dtype(0) || call.Leading(i, 2) != call.Leading(0, 2))
      return false;
  }
  const auto rows_of = [&](int64_t columns) {
    Dims shape = call.shape(0);
    shape.back() = columns;
    return shape;
  };
  return call.FromEnd(0, 1) == call.FromEnd(1, 1) && call.FromEnd(1, 2) == call.FromEnd(2, 2) &&
         (!call.has(3) ||
          (call.Floating(3) && IsBroadcastableTo(call.shape(3), rows_of(call.FromEnd(1, 2))))) &&
         (call.node.inputs.size() == 4 || call.Shaped(4, rows_of(call.FromEnd(2, 1))));
}

template <size_t kLogits>
bool CrossEntropy(const Call& call) {
  return call.rank(kLogits) == 2 && call.Floating(kLogits) &&
         call.dtype(kLogits + 1) == DType::kInt64 &&
         call.Shaped(kLogits + 1, call.Leading(kLogits, 1)) &&
         (kLogits == 0 || call.Shaped(0, call.Leading(kLogits, 1)));
}

bool Pointwise(const Call& call) {
  const auto [functor, variant] = *FindFunctor(call.node);
  const pointwise::Spec& spec = pointwise::AllFunctors::kSpecs[functor];
  const auto attrs = call.attrs<pointwise::PointwiseAttrs>();
  const auto compute = static_cast<DType>(attrs.compute_dtype);
  const auto result = static_cast<DType>(attrs.result_dtype);
  const bool has_loop = IsFloating(compute)
                            ? HasFloats(spec.domain)
                            : variant == 0 && (compute == DType::kBool ? HasBool(spec.domain)
                                                                       : HasIntegers(spec.domain));
  return has_loop && (compute == DType::kBool || compute == ComputeType(compute)) &&
         (result == DType::kBool || ComputeType(result) == compute) &&
         std::ssize(call.node.inputs) == (variant == 0 ? spec.arity : pointwise::kNumSlots);
}

bool Special(const Call& call) {
  return call.attrs<int64_t>() >= 0 &&
         call.attrs<int64_t>() <= static_cast<int64_t>(special::Function::kBinomialSample);
}

struct Contract {
  std::string_view op;
  // A letter for each input: required, or optional. After a "+", the last may be repeated.
  std::string_view inputs;
  // A letter for each word of the attributes' struct: see FitsWord.
  std::string_view words;
  int lists;
  bool (*holds)(const Call&);
  bool takes_dest = false;
};

bool FitsWord(char letter, int64_t word, Device device) {
  const auto up_to = [&](auto last) { return word >= 0 && word <= static_cast<int64_t>(last); };
  switch (letter) {
    case 'b':
      return up_to(true);
    case 't':
      return up_to(kNumRealDTypes - 1);
    case 'd':
      return word == std::bit_cast<int64_t>(Word<Device>(device));
    case 'c':  // The first word of a Scalar.
      return up_to(Category::kFloating);
    case 'f':
      return up_to(MemoryFormat::kChannelsLast);
    case 'r':
      return up_to(Distribution::kBernoulli);
    case 'e':
      return up_to(ErrorKind::kIndex);
    default:
      return true;
  }
}

constexpr std::string_view kConvWords = ".......f";
constexpr std::string_view kPoolWords = "............fb.";

constexpr Contract kPointwise{"", "o+", "tt.....", 0, Pointwise, true};
// Their inference takes nothing on trust.
constexpr Contract kOptimizerUpdate{"", "ro+", ".bb", 0, Anything};

constexpr Contract kContracts[] = {
    {"empty", "", "tdc.", 2, New},
    {"full", "", "tdc.", 2, New},
    {"copy", "r", "tdc.", 2, New},
    {"fill", "r", "..c.", 0, Anything, true},
    {"assign", "rr", "", 0, Anything, true},
    {"arange", "", "td.c.c.", 0, Anything},
    {"random", "", "tdrc.c.", 1, Random},
    {"require", "r", "", 1, [](const Call& call) { return call.rank(0) == 0; }},
    {"sum", "r", ".bt", 0, Reduce},
    {"mean", "r", ".bt", 0, Reduce},
    {"square_sum", "r", ".bt", 0, Reduce},
    {"prod", "r", ".bt", 0, Reduce},
    {"amax", "r", ".bt", 0, Reduce},
    {"amin", "r", ".bt", 0, Reduce},
    {"argmax", "r", ".bt", 0, ArgExtreme},
    {"argmin", "r", ".bt", 0, ArgExtreme},
    {"cumsum", "r", ".b.", 0, Along},
    {"softmax", "r", ".b.", 0, Softmax},
    {"log_softmax", "r", ".b.", 0, Softmax},
    {"softmax_backward", "rr", ".b.", 0, Softmax},
    {"log_softmax_backward", "rr", ".b.", 0, Softmax},
    {"argsort", "r", ".b.", 0, Argsort},
    {"cat", "r+", ".b.", 1, Cat},
    {"take", "r+", "bbe", 3, Select<1>},
    {"put", "rr+", "bbe", 3, Select<2>, true},
    {"special", "roo", ".", 0, Special},
    {"extreme_at", "rrr", "b", 0, Anything},
    {"fft", "r", "b", 0, Anything},
    {"lu_factor", "r", "b", 0, Anything},
    {"cholesky", "r", "b", 0, Anything},
    {"solve_triangular", "rr", "bb", 0, Anything},
    {"qr", "r", "bb", 0, Anything},
    {"svd", "r", "bb", 0, Anything},
    {"eigh", "r", "bb", 0, Anything},
    {"eig", "r", "bb", 0, Anything},
    {"pinv", "rrr", "", 0, Anything},
    {"matmul", "rro", "b", 0, Matmul},
    {"conv2d", "rro", kConvWords, 0,
     [](const Call& call) { return Convolves(call, call.shape(0), call.shape(1), nullptr); }},
    {"conv2d_input_grad", "rr", kConvWords, 1,
     [](const Call& call) { return Convolves(call, call.List(0), call.shape(1), &call.shape(0)); }},
    {"conv2d_weight_grad", "rr", kConvWords, 1,
     [](const Call& call) { return Convolves(call, call.shape(0), call.List(0), &call.shape(1)); }},
    {"max_pool2d", "r", kPoolWords, 0, Pool<&PoolAxis::input>},
    {"avg_pool2d", "r", kPoolWords, 0, Pool<&PoolAxis::input>},
    {"max_pool2d_backward", "rr", kPoolWords, 0, Pool<&PoolAxis::output>},
    {"avg_pool2d_backward", "r", kPoolWords, 0, Pool<&PoolAxis::output>},
    {"batch_norm", "roooo", "b..", 0, Anything},
    {"batch_norm_backward", "rrorr", "b..", 0, BatchNormBackward},
    {"layer_norm", "roo", "..", 0, LayerNorm<1>},
    {"layer_norm_backward", "rro", "..", 0, LayerNorm<2>},
    {"attention", "rrro", ".b", 0, Attention},
    {"attention_backward", "rrror", ".b", 0, Attention},
    {"cross_entropy", "rr", ".", 0, CrossEntropy<0>},
    {"cross_entropy_backward", "rrr", ".", 0, CrossEntropy<1>},
};

const Contract* FindContract(const Node& node) {
  if (FindFunctor(node)) return &kPointwise;
  if (node.op->name.ends_with("_update")) return &kOptimizerUpdate;
  const auto* const found = std::ranges::find(kContracts, node.op->name, &Contract::op);
  return found == std::end(kContracts) ? nullptr : found;
}

bool FitsInputs(const Node& node, std::string_view letters) {
  const bool repeats = letters.ends_with('+');
  if (repeats) letters.remove_suffix(1);
  if (repeats ? node.inputs.size() < letters.size() : node.inputs.size() != letters.size())
    return false;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (letters[std::min(i, letters.size() - 1)] == 'r' && !node.inputs[i].present()) return false;
  }
  return true;
}

bool FitsAttrs(const Node& node, const Contract& contract) {
  std::span<const int64_t> words = node.attrs.words();
  if (node.attrs.num_fields() != contract.words.size() || words.size() < contract.words.size())
    return false;
  for (const char letter : contract.words) {
    if (!FitsWord(letter, words[0], node.device)) return false;
    words = words.subspan(1);
  }
  for (int list = 0; list < contract.lists; ++list) {
    if (words.empty() || words[0] < 0 || words[0] >= std::ssize(words)) return false;
    words = words.subspan(1 + words[0]);
  }
  return words.empty();
}

// An op that overwrites its first input must be given that as its destination.
bool FitsDest(const Node& node, const Contract& contract) {
  if (!node.has_dest()) return !node.is("fill") && !node.is("assign");
  Operand dest = node.outputs[0];
  dest.value = node.updates[0].before;
  return contract.takes_dest && (&contract == &kPointwise || dest == node.inputs[0]);
}

}  // namespace

bool HasContract(const OpExpr& op) { return FindContract({.op = &op}) != nullptr; }

void RequireContract(const Node& node) {
  const Contract* const found = FindContract(node);
  Require(found != nullptr, "a saved job cannot hold this op");
  const Contract& contract = *found;
  Require(FitsInputs(node, contract.inputs) && FitsDest(node, contract),
          "it has the wrong operands");
  Require(FitsAttrs(node, contract), "it has malformed attributes");
  Require(contract.holds(Call(node)), "its operands and attributes do not fit together");
}

}  // namespace oneflow::graph
