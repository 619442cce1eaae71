#include "oneflow/dispatch/op_expr.h"

#include <map>

namespace oneflow {
namespace {

std::map<std::string_view, const OpExpr*>& Registry() {
  static auto* const registry = new std::map<std::string_view, const OpExpr*>;
  return *registry;
}

}  // namespace

KernelSet* RegisterOp(std::string_view name, const OpExpr* op) {
  Registry()[name] = op;
  return &KernelsFor(name);
}

std::vector<const OpExpr*> AllOps() {
  std::vector<const OpExpr*> ops;
  for (const auto& [name, op] : Registry()) ops.push_back(op);
  return ops;
}

const OpExpr* FindOp(std::string_view name) {
  const auto found = Registry().find(name);
  return found == Registry().end() ? nullptr : found->second;
}

}  // namespace oneflow
