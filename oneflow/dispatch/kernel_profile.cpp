#include "oneflow/dispatch/kernel_profile.h"

#include <algorithm>

#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::profiler {
namespace {

using Args = std::span<const TensorArg>;

// An optimizer's update has hundreds.
constexpr size_t kMostShown = 8;

void AppendList(std::string& text, const Dims& list) {
  text += '[';
  for (size_t i = 0; i < list.size(); ++i) {
    if (i > 0) text += ',';
    AppendInteger(text, list[i]);
  }
  text += ']';
}

// [[shape, strides, dtype, block], ...]
void AppendArgs(std::string& text, Args args) {
  while (!args.empty() && !args.back().present) args = args.first(args.size() - 1);
  text += '[';
  for (const TensorArg& arg : args.first(std::min(args.size(), kMostShown))) {
    text += &arg == args.data() ? "[" : ",[";
    AppendList(text, arg.shape);
    text += ',';
    AppendList(text, arg.strides);
    text += ",\"";
    if (arg.present) AppendTo(text, arg.dtype);
    text += "\",";
    AppendInteger(text, arg.block);
    text += ']';
  }
  text += ']';
}

int64_t ConvolutionFlops(const TensorArg& output, const TensorArg& weight) {
  return 2 * output.numel() * weight.shape[1] * weight.shape[2] * weight.shape[3];
}

int64_t AttentionFlops(Args in, bool causal) {
  const auto size = [&](size_t input, int64_t from_end) {
    return in[input].shape[in[input].rank() - from_end];
  };
  const int64_t queries = size(0, 2);
  const int64_t keys = size(1, 2);
  const int64_t partial = causal ? std::min(queries, keys) : 0;
  const int64_t pairs = partial * (partial + 1) / 2 + (queries - partial) * keys;
  const int64_t heads = Product(Dims(in[0].shape.begin(), in[0].shape.end() - 2));
  return 2 * heads * pairs * (size(0, 1) + size(2, 1));
}

// Those of the definition, however few a kernel gets by with.
int64_t Flops(std::string_view op, const Attrs& attrs, Args in, Args out) {
  if (op == "matmul") return 2 * out[0].numel() * in[0].shape.back();
  if (op == "conv2d" || op == "conv2d_fused") return ConvolutionFlops(out[0], in[1]);
  if (op == "conv2d_input_grad") return ConvolutionFlops(in[0], in[1]);
  if (op == "conv2d_weight_grad") return ConvolutionFlops(in[1], out[0]);
  if (op == "attention") return AttentionFlops(in, attrs.As<AttentionAttrs>().causal);
  if (op == "attention_backward") return 2 * AttentionFlops(in, attrs.As<AttentionAttrs>().causal);
  return 0;
}

// A broadcast element counts once.
int64_t DistinctBytes(const TensorArg& arg) {
  if (!arg.present) return 0;
  int64_t bytes = SizeOf(arg.dtype);
  for (size_t i = 0; i < arg.shape.size(); ++i) {
    if (arg.strides[i] != 0 || arg.shape[i] == 0) bytes *= arg.shape[i];
  }
  return bytes;
}

int64_t Bytes(std::string_view op, Args args) {
  if (op == "empty") return 0;
  int64_t bytes = 0;
  for (const TensorArg& arg : args) bytes += DistinctBytes(arg);
  // These read only part of their first input, or none of it.
  if (op == "take")
    bytes -= std::max<int64_t>(DistinctBytes(args[0]) - DistinctBytes(args.back()), 0);
  if (op == "fill" || op == "assign") bytes -= DistinctBytes(args[0]);
  return bytes;
}

}  // namespace

Span::Details DescribeKernel(const Options& options, std::string_view op, const Attrs& attrs,
                             Args args, size_t num_inputs) {
  const Args in = args.first(num_inputs);
  const Args out = args.subspan(num_inputs);
  Span::Details details;
  if (options.shapes) {
    AppendArgs(details.arguments = "[", in);
    AppendArgs(details.arguments += ',', out);
    details.arguments += ']';
  }
  if (options.work) {
    details.flops = Flops(op, attrs, in, out);
    details.bytes = Bytes(op, args);
  }
  return details;
}

}  // namespace oneflow::profiler
