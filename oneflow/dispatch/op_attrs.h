#pragma once

#include <array>
#include <bit>

#include "oneflow/base/attrs.h"
#include "oneflow/base/scalar.h"
#include "oneflow/device/device.h"

// The attributes of the primitives that have kernels: the contract between ops/ and backends/.
namespace oneflow {

// A small value widened to the whole word that a field of an AttrStruct must be.
template <class T>
class Word {
 public:
  Word(T value = {}) { std::memcpy(&bits_, &value, sizeof(T)); }
  T get() const {
    T value;
    std::memcpy(static_cast<void*>(&value), &bits_, sizeof(T));
    return value;
  }
  operator T() const { return get(); }

 private:
  int64_t bits_ = 0;
};

// "empty", "full" and "copy" (one input). Lists: shape, strides.
// "fill" (self) reads only `value`. "assign" (self, source) has no attributes.
struct NewTensorAttrs {
  Word<DType> dtype;
  Word<Device> device;
  Scalar value;
};

// "arange": element i is start + i * step.
struct ArangeAttrs {
  Word<DType> dtype;
  Word<Device> device;
  int64_t length;
  Scalar start;
  Scalar step;
};

enum class Distribution : uint8_t {
  kUniform,    // [a, b)
  kNormal,     // Mean a, standard deviation b.
  kInteger,    // [a, b], both included.
  kBernoulli,  // 1 with probability a.
};

// "random". List: shape.
struct RandomAttrs {
  Word<DType> dtype;
  Word<Device> device;
  Word<Distribution> distribution;
  Scalar a;
  Scalar b;
};

// "sum", "square_sum", "mean", "prod", "amax", "amin"; and, along one dimension or all, "argmax"
// and "argmin".
struct ReduceAttrs {
  DimMask dims;
  Word<bool> keepdim;
  Word<DType> dtype;
};

// "softmax", "log_softmax", their "_backward" (gradient, output), "cumsum", "argsort" and "cat".
struct AlongAttrs {
  int64_t dim;
  Word<bool> reverse;  // cumsum: from the end. argsort: descending.
  int64_t count = 0;   // argsort: how many of the first indices to return.
};

// "take" (source, indices...) and "put" (self, values, indices...) visit every point of one shape.
// At each, the element of the source is chosen by the point's own coordinate in some dimensions
// and by an index tensor, broadcast to that shape, in others.
// Lists: the shape; for each of its dimensions the source dimension that it walks, or -1; for each
// index tensor the source dimension that it selects in.
struct IndexAttrs {
  Word<bool> accumulate;
  Word<bool> allow_negative;
  Word<ErrorKind> error = kIndexError;  // What an index out of range raises.
};

// "matmul" (a, b, bias?). Either b is one matrix for all rows of a, or both have the same leading
// dimensions. The bias is broadcast to the result.
struct MatmulAttrs {
  Word<bool> transpose_b;
};

using Pair = std::array<int64_t, 2>;  // Height, width.

// "conv2d" (input, weight, bias?), "conv2d_input_grad" (output gradient, weight) and
// "conv2d_weight_grad" (input, output gradient). List, for the last two: the result's shape.
struct ConvAttrs {
  Pair stride;
  Pair padding;
  Pair dilation;
  int64_t groups;
  Word<MemoryFormat> format;
};

// A convolution relates three tensors. Any one can be computed from the other two; for the input
// and the weight that gives their gradient, with the output's gradient in the output's place.
enum ConvRole : uint8_t { kConvInput, kConvWeight, kConvOutput };

// Only graphs make these two, in float32.
// "conv2d_fused" (input, weight, bias?, addend?): the convolution plus the addend, perhaps
// rectified. "conv2d_pack_weight" (weight) -> its elements in the order that that call wants them.
// Lists: the shapes of that call's input and output.
struct FusedConvAttrs {
  ConvAttrs conv;
  Word<bool> has_bias;
  Word<bool> has_addend;
  Word<bool> relu;
  Word<bool> packed_weight;
};

// The windows of a pooling op along one axis.
struct PoolAxis {
  int64_t input;
  int64_t output;
  int64_t kernel = 0;  // 0: adaptive windows, which need nothing below.
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
};

// "max_pool2d" (input) -> (values, int32 indices), "max_pool2d_backward" (gradient, indices),
// "avg_pool2d" (input) and "avg_pool2d_backward" (gradient).
struct PoolAttrs {
  std::array<PoolAxis, 2> axes;
  Word<MemoryFormat> format;
  Word<bool> count_padding;
  int64_t divisor = 0;  // 0: the window's size.
};

// "batch_norm" (input, weight?, bias?, running mean?, running variance?) -> (output, mean, 1 / std)
// "batch_norm_backward" (gradient, input, weight?, mean, 1 / std) -> (of input, weight, bias)
struct BatchNormAttrs {
  Word<bool> training;
  double momentum;
  double eps;
};

// Only graphs make these two, in float32.
// "batch_norm_fused" takes an addend? last, which it adds to the output, and may then rectify.
// "batch_norm_fused_backward" has BatchNormAttrs. It takes the output of a ReLU last, and is given
// the gradient of that.
// "batch_norm_again" repeats a fused call to the bit, given its mean and 1 / std in the place of
// the running statistics. It has only the first output.
struct FusedNormAttrs {
  BatchNormAttrs norm;
  Word<bool> relu;
};
// Where the fused calls have the input that they take last.
inline constexpr size_t kFusedNormInput = 5;

// "layer_norm" (input, weight?, bias?)
// "layer_norm_backward" (gradient, input, weight?) -> (of input, weight, bias)
struct LayerNormAttrs {
  int64_t num_dims;  // How many of the last dimensions are normalised together.
  double eps;
};

// "attention" (query, key, value, mask?) and "attention_backward" (the same, then the gradient) ->
// (of query, key, value). All three have the same leading dimensions. The mask is broadcast to the
// scores and added.
struct AttentionAttrs {
  double scale;
  Word<bool> causal;
};

// "cross_entropy" (logits [N, C], labels [N]) -> loss [N], in the compute type
// "cross_entropy_backward" (gradient [N], logits, labels)
struct CrossEntropyAttrs {
  int64_t ignore_index;
};

// The inputs of an optimizer's update are the hyper-parameters, then one list after another of
// `count` tensors each. A list that the optimizer does not need is made of absent tensors.
struct UpdateAttrs {
  enum List : uint8_t { kGrads, kParams, kSteps, kFirstState };
  // ops/optimizer.schema names the state of each optimizer.
  static constexpr int kMostLists = kFirstState + 3;

  size_t InputOf(int list, int64_t parameter) const { return 1 + list * count + parameter; }

  int64_t count;
  Word<bool> maximize;
  Word<bool> variant;  // SGD: Nesterov momentum. Adam and LAMB: decoupled weight decay.
};

// "require" (0-dim bool) raises unless its input is true. It has no struct, only a list: the
// message's characters.

}  // namespace oneflow
