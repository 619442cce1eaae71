#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace oneflow::python {

enum class ParamType : uint8_t {
  kTensor,
  kTensorList,
  kOperand,
  kScalar,
  kInt,
  kFloat,
  kBool,
  kString,
  kDims,
  kShape,  // Like kDims, but a bare int is taken only where the list may be spread out.
  kDType,
  kLayout,
  kDevice,
  kMemoryFormat,
  kGenerator,
  kStorage,
  kObject,
};

constexpr bool IsListType(ParamType type) {
  return type == ParamType::kDims || type == ParamType::kShape || type == ParamType::kTensorList;
}

struct Param {
  std::string_view name;
  std::string_view default_text;  // Empty: required. The default's value is the reader's business.
  ParamType type{};
  bool takes_none = false;
};

inline constexpr size_t kMaxParams = 16;

// One way to call a function.
struct Signature {
  // `text` is a literal in the op schemas' syntax: "sum(Tensor input, *, int? dim=None) -> Tensor".
  // A method's first parameter is its `self`.
  Signature(std::string_view text, bool is_method);

  // As Python would write it: "sum(input, *, dim=None) -> Tensor".
  std::string ToString() const;

  std::string_view name;
  std::string_view returns;
  std::vector<Param> params;
  size_t num_positional = 0;
  bool is_method;
  // The only positional parameter, `self` aside, is a list, and its items can be passed one by one.
  bool is_variadic = false;
};

// What a parameter takes, to follow "must be" in a message.
std::string_view Describe(ParamType type);

}  // namespace oneflow::python
