#include "oneflow/bindings/arguments.h"

#include "oneflow/autograd/variable.h"
#include "oneflow/bindings/global.h"
#include "oneflow/bindings/numpy.h"
#include "oneflow/bindings/overrides.h"
#include "oneflow/ops/copy.h"

namespace oneflow::python {
namespace {

// NumPy's names for the same things.
constexpr std::pair<std::string_view, std::string_view> kSynonyms[] = {
    {"axis", "dim"}, {"keepdims", "keepdim"}, {"axis0", "dim0"}, {"axis1", "dim1"}};

size_t FindParam(const Signature& signature, std::string_view name) {
  return std::ranges::find(signature.params, name, &Param::name) - signature.params.begin();
}

// The number of parameters, if there is no such keyword.
size_t FindKeyword(const Signature& signature, std::string_view name) {
  const size_t slot = FindParam(signature, name);
  if (slot < signature.params.size()) return slot;
  for (const auto& [synonym, meaning] : kSynonyms) {
    if (name == synonym) return FindParam(signature, meaning);
  }
  return slot;
}

std::string Received(PyObject* value) {
  if (value == Py_None) return "None";
  if (!IsTensor(value)) return std::string(TypeName(value));
  const Tensor& tensor = TensorOf(value);
  return Join({"a ", tensor.dtype(), " tensor of shape ", tensor.shape(),
               tensor.requires_grad() ? std::string_view(" that requires grad") : ""});
}

}  // namespace

constinit const Tensor Arguments::kNoTensor;

bool Arguments::Reject(Fault fault, size_t slot, PyObject* culprit) {
  fault_ = fault;
  fault_slot_ = slot;
  culprit_ = culprit;
  return false;
}

inline bool Arguments::Accepts(ParamType type, PyObject* value) {
  switch (type) {
    case ParamType::kOperand:
      if (PyFloat_CheckExact(value) || PyLong_Check(value)) return true;
      if (!IsTensor(value)) return IsNumber(value) || IsArray(value);
      [[fallthrough]];
    case ParamType::kTensor:
      if (IsPlainTensor(value)) return true;
      overridden_ |= Overrides(value);
      return IsTensor(value);
    case ParamType::kScalar:
    case ParamType::kFloat:
      return IsScalarLike(value);
    case ParamType::kInt:
    case ParamType::kDims:
      return PyLong_CheckExact(value) || IsIntegerLike(value);
    case ParamType::kBool:
      return PyBool_Check(value);
    case ParamType::kString:
      return PyUnicode_Check(value);
    case ParamType::kDType:
      return IsDTypeLike(value);
    case ParamType::kLayout:
      return LayoutBox::Holds(value);
    case ParamType::kDevice:
      return IsDeviceLike(value);
    case ParamType::kMemoryFormat:
      return MemoryFormatBox::Holds(value);
    case ParamType::kGenerator:
      return GeneratorBox::Holds(value);
    case ParamType::kStorage:
      return StorageBox::Holds(value);
    case ParamType::kObject:
      return true;
    case ParamType::kShape:
    case ParamType::kTensorList:
      break;
  }
  return false;
}

bool Arguments::AcceptsItems(ParamType type, std::span<PyObject* const> items, size_t slot) {
  const ParamType item_type = type == ParamType::kTensorList ? ParamType::kTensor : ParamType::kInt;
  for (PyObject* item : items) {
    if (!Accepts(item_type, item)) return Reject(Fault::kWrongType, slot, item);
  }
  return true;
}

bool Arguments::PlaceKeywords(const Signature& signature, const RawCall& call) {
  for (size_t i = 0; i < call.num_keywords(); ++i) {
    PyObject* const name = call.keyword_name(i);
    const size_t slot = FindKeyword(signature, FromPython<std::string_view>(name));
    if (slot == signature.params.size()) return Reject(Fault::kUnknownKeyword, 0, name);
    if (values_[slot]) return Reject(Fault::kRepeated, slot);
    values_[slot] = call.keyword_value(i);
  }
  return true;
}

bool Arguments::Match(const Signature& signature, const RawCall& call) {
  const size_t first = call.self ? 1 : 0;
  const auto given = call.positional;
  std::ranges::fill(values_, nullptr);
  values_[0] = call.self;
  overridden_ = call.self && Overrides(call.self);
  spread_slot_ = kMaxParams;
  if (signature.is_variadic && !given.empty() && (given.size() > 1 || !IsListOrTuple(given[0])) &&
      !(given.size() == 1 && given[0] == Py_None)) {
    spread_slot_ = first;
    spread_ = given;
    values_[first] = given[0];
  } else {
    if (first + given.size() > signature.num_positional) return Reject(Fault::kTooMany, 0);
    for (size_t i = 0; i < given.size(); ++i) values_[first + i] = given[i];
  }
  if (call.keyword_names && !PlaceKeywords(signature, call)) return false;

  for (size_t slot = first, count = signature.params.size(); slot < count; ++slot) {
    const Param& param = signature.params[slot];
    PyObject* const value = values_[slot];
    if (!value) {
      if (param.default_text.empty()) return Reject(Fault::kMissing, slot);
    } else if (slot == spread_slot_) {
      if (!AcceptsItems(param.type, spread_, slot)) return false;
    } else if (value == Py_None && param.takes_none) {
      values_[slot] = nullptr;
    } else if (IsListType(param.type) && IsListOrTuple(value)) {
      const std::span items(PySequence_Fast_ITEMS(value), Py_SIZE(value));
      if (!AcceptsItems(param.type, items, slot)) return false;
    } else if (!Accepts(param.type, value)) {
      return Reject(Fault::kWrongType, slot, value);
    }
  }
  return true;
}

std::string Arguments::Explain(const Signature& signature, const RawCall& call) const {
  if (fault_ == Fault::kTooMany) {
    return Join({"expected at most ", signature.num_positional - (call.self ? 1 : 0),
                 " positional arguments, but got ", call.positional.size()});
  }
  if (fault_ == Fault::kUnknownKeyword) {
    return Join({"unexpected keyword argument '", FromPython<std::string_view>(culprit_), "'"});
  }
  const Param& param = signature.params[fault_slot_];
  const std::string argument = Join({"argument '", param.name, "' "});
  if (fault_ == Fault::kRepeated) return argument + "was given twice";
  if (fault_ == Fault::kMissing) return argument + "is missing";
  const bool is_item = culprit_ != values_[fault_slot_];
  return Join({argument, "must be ", Describe(param.type),
               param.takes_none ? std::string_view(" or None") : "", ", but got ",
               is_item ? std::string_view("one that holds ") : "", Received(culprit_)});
}

ops::Operand Arguments::OperandAt(size_t slot) const {
  PyObject* const value = values_[slot];
  Tensor unused;
  const bool is_array = !IsTensor(value) && !IsNumber(value);
  return ToOperand(value, is_array ? arrays_.emplace_front() : unused);
}

Dims Arguments::SpreadDims() const {
  Dims dims;
  for (PyObject* item : spread_) dims.push_back(SizeFromPython(item));
  return dims;
}

TensorList Arguments::SpreadTensors() const {
  TensorList tensors;
  for (PyObject* item : spread_) tensors.push_back(TensorOf(item));
  return tensors;
}

bool Arguments::HasModel() const { return spread_slot_ != 0 && has(0) && IsTensor(values_[0]); }

ops::TensorOptions Arguments::options(size_t slot, const Tensor& out) const {
  const ops::TensorOptions given{Optional<DType>(slot),
                                 FactoryDevice(object(slot + 5), object(slot + 6),
                                               Optional<Device>(slot + 2), HasModel() || out)};
  return out ? given.Or(out) : given;
}

Tensor Arguments::WithFactoryFlags(size_t slot, Tensor result) const {
  if (result.device().is_global() && !result.impl()->host_object())
    result = SpreadNew(result, object(slot + 6), Optional<Device>(slot + 2), HasModel());
  if (Get<bool>(slot + 4, false)) result = ops::Pinned(result);
  if (Get<bool>(slot + 3, false)) autograd::SetRequiresGrad(result, true);
  return result;
}

}  // namespace oneflow::python
