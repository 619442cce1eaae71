#include "oneflow/bindings/convert.h"
#include "oneflow/bindings/errors.h"
#include "oneflow/bindings/numpy.h"
#include "oneflow/bindings/overrides.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/matmul.api.h"

namespace oneflow::python {
namespace {

using ops::Dest;
using ops::Operand;

// The names are those of the methods that do the same, which errors and overrides see.
struct Operator {
  std::string_view name;
  const char* reflected_name;
  Tensor (*apply)(const Operand& left, const Operand& right, const Dest& dest);
  bool takes_numbers = true;
};

template <auto kCompare>
Tensor Compare(const Operand& left, const Operand& right, const Dest& dest) {
  return kCompare(left.tensor(), right, dest);
}

constexpr Operator kAdd{
    "add", "__radd__",
    [](const Operand& a, const Operand& b, const Dest& dest) { return ops::Add(a, b, 1, dest); }};
constexpr Operator kSub{
    "sub", "__rsub__",
    [](const Operand& a, const Operand& b, const Dest& dest) { return ops::Sub(a, b, 1, dest); }};
constexpr Operator kMul{"mul", "__rmul__", ops::Mul};
constexpr Operator kDiv{"div", "__rtruediv__", ops::TrueDivide};
constexpr Operator kFloorDivide{"floor_divide", "__rfloordiv__", ops::FloorDivide};
constexpr Operator kRemainder{"remainder", "__rmod__", ops::Remainder};
constexpr Operator kPow{"pow", "__rpow__", ops::Pow};
constexpr Operator kAnd{"bitwise_and", "__rand__", ops::BitwiseAnd};
constexpr Operator kOr{"bitwise_or", "__ror__", ops::BitwiseOr};
constexpr Operator kXor{"bitwise_xor", "__rxor__", ops::BitwiseXor};
constexpr Operator kLeftShift{"bitwise_left_shift", "__rlshift__", ops::BitwiseLeftShift};
constexpr Operator kRightShift{"bitwise_right_shift", "__rrshift__", ops::BitwiseRightShift};
constexpr Operator kMatmul{"matmul", "__rmatmul__",
                           [](const Operand& a, const Operand& b, const Dest&) {
                             return ops::Matmul(a.tensor(), b.tensor());
                           },
                           /*takes_numbers=*/false};
// In the order of Py_LT to Py_GE. Python reflects a comparison itself.
constexpr Operator kComparisons[] = {
    {"lt", nullptr, Compare<ops::Lt>}, {"le", nullptr, Compare<ops::Le>},
    {"eq", nullptr, Compare<ops::Eq>}, {"ne", nullptr, Compare<ops::Ne>},
    {"gt", nullptr, Compare<ops::Gt>}, {"ge", nullptr, Compare<ops::Ge>}};

bool Takes(const Operator& op, PyObject* value) {
  return IsTensor(value) || (op.takes_numbers && IsNumber(value)) || IsArray(value);
}

PyObject* CallOverride(const Operator& op, PyObject* left, PyObject* right, bool in_place) {
  try {
    if (!IsTensor(left)) return DispatchOverride(op.reflected_name, {right, left});
    const std::string name = std::string(op.name) + (in_place ? "_" : "");
    return DispatchOverride(name.c_str(), {left, right});
  } catch (const PythonError& error) {
    // An operand that is no tensor still gets its turn with its own reflected operator.
    if (!error.Is(PyExc_TypeError) || (Takes(op, left) && Takes(op, right))) throw;
    return Py_NewRef(Py_NotImplemented);
  }
}

// Either operand may be the tensor whose slot this is; in place, it is the left one.
PyObject* Operate(const Operator& op, PyObject* left, PyObject* right, bool in_place) {
  return Guard(op.name, [&] {
    const Dest dest = in_place ? Dest::InPlace(TensorOf(left)) : Dest{};
    if (IsPlainTensor(left)) {
      if (IsPlainTensor(right)) return ToPython(op.apply(TensorOf(left), TensorOf(right), dest));
      if (PyFloat_CheckExact(right) && op.takes_numbers) {
        return ToPython(op.apply(TensorOf(left), PyFloat_AS_DOUBLE(right), dest));
      }
    }
    if (Overrides(left) || Overrides(right)) return CallOverride(op, left, right, in_place);
    if (!Takes(op, left) || !Takes(op, right)) return Py_NewRef(Py_NotImplemented);
    Tensor left_array;
    Tensor right_array;
    return ToPython(op.apply(ToOperand(left, left_array), ToOperand(right, right_array), dest));
  });
}

template <const Operator& kOperator, bool kInPlace = false>
PyObject* Binary(PyObject* left, PyObject* right) {
  return Operate(kOperator, left, right, kInPlace);
}

template <bool kInPlace>
PyObject* Power(PyObject* base, PyObject* exponent, PyObject* modulus) {
  if (modulus != Py_None) return Py_NewRef(Py_NotImplemented);
  return Operate(kPow, base, exponent, kInPlace);
}

PyObject* RichCompare(PyObject* self, PyObject* other, int comparison) {
  return Operate(kComparisons[comparison], self, other, false);
}

PyObject* Unary(const char* name, PyObject* self, Tensor (*apply)(const Tensor&, const Dest&)) {
  return Guard(name, [&] {
    return Overrides(self) ? DispatchOverride(name, {self}) : ToPython(apply(TensorOf(self), {}));
  });
}

PyObject* Negative(PyObject* self) { return Unary("neg", self, ops::Neg); }
PyObject* Absolute(PyObject* self) { return Unary("abs", self, ops::Abs); }

PyObject* Positive(PyObject* self) {
  return Unary("__pos__", self, [](const Tensor& input, const Dest&) {
    Require<kNotImplementedError>(input.dtype() != DType::kBool, "not defined for bool tensors");
    return input;
  });
}

PyObject* Invert(PyObject* self) {
  return Unary("__invert__", self, [](const Tensor& input, const Dest&) {
    Require<kTypeError>(!IsInexact(input.dtype()), "expected an integer or bool tensor, but got ",
                        input.dtype());
    return ops::BitwiseNot(input);
  });
}

template <const Operator& kOperator>
void AddBinary(std::vector<PyType_Slot>& slots, int plain, int in_place) {
  slots.push_back(Slot(plain, Binary<kOperator>));
  slots.push_back(Slot(in_place, Binary<kOperator, true>));
}

}  // namespace

void AddOperatorSlots(std::vector<PyType_Slot>& slots) {
  AddBinary<kAdd>(slots, Py_nb_add, Py_nb_inplace_add);
  AddBinary<kSub>(slots, Py_nb_subtract, Py_nb_inplace_subtract);
  AddBinary<kMul>(slots, Py_nb_multiply, Py_nb_inplace_multiply);
  AddBinary<kDiv>(slots, Py_nb_true_divide, Py_nb_inplace_true_divide);
  AddBinary<kFloorDivide>(slots, Py_nb_floor_divide, Py_nb_inplace_floor_divide);
  AddBinary<kRemainder>(slots, Py_nb_remainder, Py_nb_inplace_remainder);
  AddBinary<kAnd>(slots, Py_nb_and, Py_nb_inplace_and);
  AddBinary<kOr>(slots, Py_nb_or, Py_nb_inplace_or);
  AddBinary<kXor>(slots, Py_nb_xor, Py_nb_inplace_xor);
  AddBinary<kLeftShift>(slots, Py_nb_lshift, Py_nb_inplace_lshift);
  AddBinary<kRightShift>(slots, Py_nb_rshift, Py_nb_inplace_rshift);
  slots.insert(slots.end(),
               {Slot(Py_nb_power, Power<false>), Slot(Py_nb_inplace_power, Power<true>),
                Slot(Py_nb_matrix_multiply, Binary<kMatmul>), Slot(Py_tp_richcompare, RichCompare),
                Slot(Py_nb_negative, Negative), Slot(Py_nb_positive, Positive),
                Slot(Py_nb_absolute, Absolute), Slot(Py_nb_invert, Invert)});
}

}  // namespace oneflow::python
