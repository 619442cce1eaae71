#include <array>

#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/module.h"
#include "oneflow/ops/pointwise.h"

namespace oneflow::python {
namespace {

using oneflow::NameOf;

constexpr std::array<std::string_view, 4> kFormatNames = {"contiguous_format", "channels_last",
                                                          "channels_last_3d", "preserve_format"};
std::string_view NameOf(MemoryFormat format) { return kFormatNames[static_cast<size_t>(format)]; }
std::string_view NameOf(Layout) { return "strided"; }

// Libraries parse what a dtype prints as, so mock_torch changes this.
const char* package_name = "oneflow";

// An enum in Python: a type with one instance for each value, which pickles by its name.
template <class Enum, size_t kCount>
struct Constants {
  static inline std::array<PyObject*, kCount> instances{};

  static PyObject* Get(Enum value) { return Py_NewRef(instances[static_cast<size_t>(value)]); }

  static PyObject* Repr(PyObject* self) {
    return Guard("repr",
                 [&] { return ToPython(Join({package_name, ".", NameOf(Box<Enum>::Of(self))})); });
  }
  static PyObject* Reduce(const Arguments& a) {
    return ToPython(NameOf(Box<Enum>::Of(a.object(0))));
  }

  static void DefineType(PyObject* module, const char* name, const char* doc) {
    Box<Enum>::type =
        DefineFinalType(module, name, doc, sizeof(Box<Enum>),
                        {Slot(Py_tp_dealloc, Box<Enum>::Dealloc), Slot(Py_tp_repr, Repr)});
    const Binding methods[] = {{kMethod, "__reduce__(object self) -> str", "For pickle.", Reduce}};
    Define(module, methods, Box<Enum>::type);
    for (size_t i = 0; i < kCount; ++i) {
      const auto value = static_cast<Enum>(i);
      instances[i] = Own(Box<Enum>::New(value)).Leak();
      Export(module, std::string(NameOf(value)).c_str(), instances[i]);
    }
  }
};

using DTypes = Constants<DType, kNumDTypes>;
using Layouts = Constants<Layout, 1>;
using MemoryFormats = Constants<MemoryFormat, kFormatNames.size()>;

constexpr std::pair<const char*, DType> kAliases[] = {
    {"short", DType::kInt16},      {"int", DType::kInt32},         {"long", DType::kInt64},
    {"half", DType::kFloat16},     {"float", DType::kFloat32},     {"double", DType::kFloat64},
    {"cfloat", DType::kComplex64}, {"cdouble", DType::kComplex128}};

constexpr Property kDTypeProperties[] = {
    {"is_floating_point", "Whether it is floating point.",
     [](PyObject* self) { return ToPython(IsFloating(DTypeBox::Of(self))); }},
    {"is_complex", "Whether it is complex.",
     [](PyObject* self) { return ToPython(IsComplex(DTypeBox::Of(self))); }},
    {"is_signed", "Whether it has negative values.",
     [](PyObject* self) { return ToPython(IsSigned(DTypeBox::Of(self))); }},
    {"itemsize", "The bytes that one element takes.",
     [](PyObject* self) { return ToPython(SizeOf(DTypeBox::Of(self))); }},
};

constexpr Binding kDTypeMethods[] = {
    {kMethod, "to_real(object self) -> dtype",
     "The dtype of a complex one's parts; any other itself.",
     [](const Arguments& a) { return ToPython(RealType(DTypeBox::Of(a.object(0)))); }},
    {kMethod, "to_complex(object self) -> dtype", "The narrowest complex dtype that holds it.",
     [](const Arguments& a) { return ToPython(ComplexType(DTypeBox::Of(a.object(0)))); }},
};

constexpr Binding kPrinting[] = {
    {kPrivate, "_print_as_torch(bool on) -> None", "Sets the package that constants print with.",
     [](const Arguments& a) {
       package_name = a.Get<bool>(0) ? "torch" : "oneflow";
       return None();
     }},
};

constexpr Binding kPromotion[] = {
    {kFunction, "result_type(Operand tensor, Operand other) -> dtype",
     "The dtype in which arithmetic combines two tensors or numbers.",
     [](const Arguments& a) {
       return ToPython(
           ops::CommonDType(std::array{a.Get<ops::Operand>(0), a.Get<ops::Operand>(1)}));
     }},
    {kFunction, "promote_types(DType type1, DType type2) -> dtype",
     "The dtype in which tensors of these two combine.",
     [](const Arguments& a) { return ToPython(PromoteTypes(a.Get<DType>(0), a.Get<DType>(1))); }},
    {kFunction, "can_cast(DType from_, DType to) -> bool",
     "Whether a result of one dtype may be written to a tensor of the other.",
     [](const Arguments& a) { return ToPython(CanCast(a.Get<DType>(0), a.Get<DType>(1))); }},
};

}  // namespace

const char* PackageName() { return package_name; }

PyObject* ToPython(DType dtype) { return DTypes::Get(dtype); }
PyObject* ToPython(Layout layout) { return Layouts::Get(layout); }
PyObject* ToPython(MemoryFormat format) { return MemoryFormats::Get(format); }

void DefineConstants(PyObject* module) {
  DTypes::DefineType(module, "oneflow.dtype", "The type of a tensor's elements.");
  Layouts::DefineType(module, "oneflow.layout", "How a tensor is stored: always `strided`.");
  MemoryFormats::DefineType(module, "oneflow.memory_format", "An order of dimensions in memory.");
  for (const auto& [name, dtype] : kAliases) Export(module, name, Own(ToPython(dtype)).get());
  DefineProperties(kDTypeProperties, DTypeBox::type);
  Define(module, kDTypeMethods, DTypeBox::type);
  Define(module, kPromotion);
  Define(module, kPrinting);
}

}  // namespace oneflow::python
