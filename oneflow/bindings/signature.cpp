#include "oneflow/bindings/signature.h"

#include <algorithm>

#include "oneflow/base/error.h"

namespace oneflow::python {
namespace {

struct TypeWords {
  std::string_view name;
  std::string_view description;
};

// In the order of ParamType.
constexpr TypeWords kTypes[] = {
    {"Tensor", "a tensor"},
    {"Tensor[]", "a list or tuple of tensors"},
    {"Operand", "a tensor or a number"},
    {"Scalar", "a number"},
    {"int", "an int"},
    {"float", "a float"},
    {"bool", "a bool"},
    {"str", "a str"},
    {"Dims", "an int, or a list or tuple of ints"},
    {"Shape", "a list or tuple of ints"},
    {"DType", "a dtype"},
    {"Layout", "a layout"},
    {"Device", "a device"},
    {"MemoryFormat", "a memory format"},
    {"Generator", "a Generator"},
    {"Storage", "an UntypedStorage"},
    {"object", "an object"},
};
static_assert(std::size(kTypes) == static_cast<size_t>(ParamType::kObject) + 1);

// Removes and returns what comes before `separator`, which is dropped too; all, if there is none.
std::string_view TakeUntil(std::string_view& text, std::string_view separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + separator.size()));
  return head;
}

Param ParseParam(std::string_view text) {
  std::string_view type = TakeUntil(text, " ");
  const bool takes_none = type.ends_with('?');
  if (takes_none) type.remove_suffix(1);
  const auto* const words = std::ranges::find(kTypes, type, &TypeWords::name);
  Require(words != std::end(kTypes), "a signature has the unknown type '", type, "'");
  const std::string_view name = TakeUntil(text, "=");
  return {name, text, static_cast<ParamType>(words - kTypes), takes_none};
}

}  // namespace

Signature::Signature(std::string_view text, bool is_method) : is_method(is_method) {
  name = TakeUntil(text, "(");
  std::string_view list = TakeUntil(text, ") -> ");
  returns = text;
  bool keyword_only = false;
  while (!list.empty()) {
    const std::string_view part = TakeUntil(list, ", ");
    if (part == "*") {
      keyword_only = true;
      continue;
    }
    params.push_back(ParseParam(part));
    if (!keyword_only) ++num_positional;
  }
  const size_t first = is_method ? 1 : 0;
  Require(params.size() <= kMaxParams && num_positional >= first && !returns.empty(),
          "the signature of ", name, " is malformed, or has more than ", kMaxParams, " parameters");
  if (num_positional == first + 1) is_variadic = IsListType(params[first].type);
}

std::string Signature::ToString() const {
  std::string text(name);
  text += '(';
  const size_t first = is_method ? 1 : 0;
  for (size_t i = first; i < params.size(); ++i) {
    if (i > first) text += ", ";
    if (i == num_positional) text += "*, ";
    text += params[i].name;
    if (!params[i].default_text.empty()) text.append("=").append(params[i].default_text);
  }
  return text.append(") -> ").append(returns);
}

std::string_view Describe(ParamType type) { return kTypes[static_cast<size_t>(type)].description; }

}  // namespace oneflow::python
