#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/module.h"
#include "oneflow/ops/complex.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/view.h"

namespace oneflow::python {
namespace {

// `size(dim)` and `stride(dim)`.
PyObject* EntryOf(const Dims& dims, int64_t dim) {
  Require<kIndexError>(!dims.empty(), "dimension ", dim, " was given, but the tensor has none");
  return ToPython(dims[WrapDim(dim, dims.ssize())]);
}

PyObject* Size(const Arguments& a) {
  const Dims& shape = a.tensor(0).shape();
  return a.has(1) ? EntryOf(shape, a.Get<int64_t>(1)) : ToSize(shape);
}

PyObject* Stride(const Arguments& a) {
  const Dims& strides = a.tensor(0).strides();
  return a.has(1) ? EntryOf(strides, a.Get<int64_t>(1)) : ToTuple(strides);
}

PyObject* IsContiguousIn(const Arguments& a) {
  const Tensor& tensor = a.tensor(0);
  const auto format = a.Get<MemoryFormat>(1, MemoryFormat::kContiguous);
  return ToPython(IsContiguous(tensor.shape(), tensor.strides(), format));
}

PyObject* Rank(const Arguments& a) { return ToPython(a.tensor(0).rank()); }
PyObject* Numel(const Arguments& a) { return ToPython(a.tensor(0).numel()); }
PyObject* IsFloatingPoint(const Arguments& a) { return ToPython(IsFloating(a.tensor(0).dtype())); }
PyObject* HoldsComplex(const Arguments& a) { return ToPython(IsComplex(a.tensor(0).dtype())); }

constexpr const char* kRankDoc = "The number of dimensions.";
constexpr const char* kNumelDoc = "The number of elements.";
constexpr const char* kItemSizeDoc = "The bytes that one element takes.";
constexpr const char* kFloatingDoc = "Whether the dtype is floating point.";
constexpr const char* kComplexDoc = "Whether the dtype is complex.";

constexpr Binding kBindings[] = {
    {kMethod, "size(Tensor self, int? dim=None) -> Size | int",
     "The shape, or the size of one dimension.", Size},
    {kMethod, "stride(Tensor self, int? dim=None) -> tuple | int",
     "The distance in elements between neighbours along each dimension, or along one.", Stride},
    {kMethod, "dim(Tensor self) -> int", kRankDoc, Rank},
    {kMethod, "ndimension(Tensor self) -> int", kRankDoc, Rank},
    {kMethod, "numel(Tensor self) -> int", kNumelDoc, Numel},
    {kMethod, "nelement(Tensor self) -> int", kNumelDoc, Numel},
    {kFunction, "numel(Tensor input) -> int", kNumelDoc, Numel},
    {kMethod, "element_size(Tensor self) -> int", kItemSizeDoc,
     [](const Arguments& a) { return ToPython(SizeOf(a.tensor(0).dtype())); }},
    {kMethod, "storage_offset(Tensor self) -> int",
     "Where in the storage the first element lies, in elements.",
     [](const Arguments& a) { return ToPython(a.tensor(0).offset()); }},
    {kMethod, "is_contiguous(Tensor self, *, MemoryFormat memory_format=contiguous_format) -> bool",
     "Whether the elements lie densely, in the order of the memory format.", IsContiguousIn},
    {kMethod, "is_floating_point(Tensor self) -> bool", kFloatingDoc, IsFloatingPoint},
    {kFunction, "is_floating_point(Tensor input) -> bool", kFloatingDoc, IsFloatingPoint},
    {kMethod, "is_complex(Tensor self) -> bool", kComplexDoc, HoldsComplex},
    {kFunction, "is_complex(Tensor input) -> bool", kComplexDoc, HoldsComplex},
    {kMethod, "is_signed(Tensor self) -> bool", "Whether the dtype has negative values.",
     [](const Arguments& a) { return ToPython(IsSigned(a.tensor(0).dtype())); }},
};

template <DeviceType kType>
PyObject* IsOn(PyObject* self) {
  return ToPython(TensorOf(self).device().type == kType);
}

PyObject* Reversed(PyObject* self) {
  Dims order;
  for (int64_t dim = TensorOf(self).rank(); dim-- > 0;) order.push_back(dim);
  return ToPython(ops::Permute(TensorOf(self), order));
}

PyObject* MatricesTransposed(PyObject* self) {
  const Tensor& tensor = TensorOf(self);
  Require(tensor.rank() != 1, "expected matrices, but got the shape ", tensor.shape());
  return ToPython(tensor.rank() == 0 ? ops::Alias(tensor) : ops::Transpose(tensor, -2, -1));
}

template <Tensor (*kOp)(const Tensor&)>
PyObject* Through(PyObject* self) {
  return ToPython(kOp(TensorOf(self)));
}

template <Tensor (*kPart)(const Tensor&)>
void Overwrite(PyObject* self, PyObject* value) {
  Require<kTypeError>(value && (IsTensor(value) || IsNumber(value)),
                      "expected a tensor or a number");
  Tensor unused;
  ops::CopyInPlace(kPart(TensorOf(self)), ToOperand(value, unused));
}

Tensor MatrixAdjoint(const Tensor& tensor) {
  Require(tensor.rank() <= 2, "expected a matrix, but got the shape ", tensor.shape());
  return ops::Adjoint(tensor);
}

constexpr Property kProperties[] = {
    {"shape", "The size of each dimension.",
     [](PyObject* self) { return ToSize(TensorOf(self).shape()); }},
    {"ndim", kRankDoc, [](PyObject* self) { return ToPython(TensorOf(self).rank()); }},
    {"itemsize", kItemSizeDoc,
     [](PyObject* self) { return ToPython(SizeOf(TensorOf(self).dtype())); }},
    {"nbytes", "The bytes that the elements would take if they lay densely.",
     [](PyObject* self) {
       return ToPython(CheckedMul(TensorOf(self).numel(), SizeOf(TensorOf(self).dtype())));
     }},
    {"dtype", "The type of the elements.",
     [](PyObject* self) { return ToPython(TensorOf(self).dtype()); }},
    {"device", "Where the elements lie.",
     [](PyObject* self) { return ToPython(TensorOf(self).device()); }},
    {"layout", "`strided`, the only layout.", [](PyObject*) { return ToPython(Layout::kStrided); }},
    {"is_cpu", "Whether the device is the CPU.", IsOn<DeviceType::kCpu>},
    {"is_cuda", "Whether the device is a GPU.", IsOn<DeviceType::kCuda>},
    {"is_meta", "Whether the tensor has a shape and no data.", IsOn<DeviceType::kMeta>},
    {"is_lazy", "Whether the tensor stands for values that a traced graph will compute.",
     [](PyObject* self) { return ToPython(TensorOf(self).storage().is_lazy()); }},
    {"is_sparse", "False: there are no sparse tensors.", [](PyObject*) { return ToPython(false); }},
    {"T", "A view with the order of the dimensions reversed.", Reversed},
    {"mT", "A view with the last two dimensions swapped.", MatricesTransposed},
    {"H", "A matrix's conjugate transpose.", Through<MatrixAdjoint>},
    {"mH", "The conjugate transpose of the last two dimensions.", Through<ops::Adjoint>},
    {"real", "A view of the real part.", Through<ops::Real>, Overwrite<ops::Real>},
    {"imag", "A view of a complex tensor's imaginary part.", Through<ops::Imag>,
     Overwrite<ops::Imag>},
};

}  // namespace

void DefineTensorMetadata(PyObject* module) {
  Define(module, kBindings);
  DefineProperties(kProperties);
}

}  // namespace oneflow::python
