#include "oneflow/graph/node_ops.h"

#include <unordered_map>

#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/dispatch/pointwise_functors.h"
#include "oneflow/dispatch/pointwise_program.h"

namespace oneflow::graph {
namespace {

std::string OpName(int64_t functor, int64_t variant) {
  return pointwise::VariantName(pointwise::AllFunctors::kSpecs[functor], variant);
}

}  // namespace

const FunctorVariant* FindFunctor(const Node& node) {
  static const auto* const table = [] {
    auto* found = new std::unordered_map<const OpExpr*, FunctorVariant>;
    for (int64_t functor = 0; functor < std::ssize(pointwise::AllFunctors::kSpecs); ++functor) {
      for (int64_t variant = 0; variant < pointwise::kNumVariants; ++variant) {
        if (const OpExpr* op = FindOp(OpName(functor, variant))) (*found)[op] = {functor, variant};
      }
    }
    return found;
  }();
  const auto found = table->find(node.op);
  return found == table->end() ? nullptr : &found->second;
}

std::string DescribeOp(const Node& node) {
  if (node.is("conv2d_fused")) {
    const auto attrs = node.attrs.As<FusedConvAttrs>();
    if (!attrs.has_addend && !attrs.relu) return "conv2d";
    return Join({"fused(conv2d", attrs.has_addend ? ", add" : "", attrs.relu ? ", relu" : "", ")"});
  }
  if (node.is("batch_norm_fused")) {
    return Join({"fused(batch_norm", node.inputs.back().present() ? ", add" : "",
                 node.attrs.As<FusedNormAttrs>().relu ? ", relu" : "", ")"});
  }
  if (node.is("batch_norm_fused_backward")) return "fused(relu_grad_a, batch_norm_backward)";
  if (!node.is("fused_pointwise")) return std::string(node.op->name);
  const std::vector<pointwise::Instruction> program = pointwise::DecodeProgram(node.attrs);
  std::string names;
  for (const pointwise::Instruction& step : program)
    (names += names.empty() ? "" : ", ") += OpName(step.functor, step.variant);
  return program.size() == 1 ? names : Join({"fused(", names, ")"});
}

}  // namespace oneflow::graph
