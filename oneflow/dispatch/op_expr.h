#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "oneflow/dispatch/kernel.h"
#include "oneflow/tensor/tensor.h"

namespace oneflow {

// What inference works with. It may read the inputs' metadata, never their data.
struct InferContext {
  const OpExpr& op;
  TensorSpan inputs;
  const Attrs& attrs;
  Device device;  // The inputs' common device. An op without inputs sets it.
  SmallVector<TensorMeta, 3> outputs;

  void Output(const Dims& shape, DType dtype) { Output(shape, ContiguousStrides(shape), dtype); }
  void Output(const Dims& shape, const Dims& strides, DType dtype) {
    TensorMeta& meta = outputs.emplace_back();
    meta.shape = shape;
    meta.strides = strides;
    meta.dtype = dtype;
    meta.device = device;
  }
};

// What a gradient formula works with. Formulas are written in ordinary ops, which is what makes
// them differentiable in turn. The engine undoes broadcasting and promotion.
class GradContext {
 public:
  virtual const OpExpr& op() const = 0;
  virtual const Attrs& attrs() const = 0;
  virtual size_t num_inputs() const = 0;
  virtual bool needs(size_t input) const = 0;
  // Available where needs(input) holds.
  virtual const TensorMeta& input_meta(size_t input) const = 0;
  virtual const TensorMeta& output_meta(size_t output) const = 0;
  // The values named in OpExpr::saves. Undefined for an input that was absent.
  virtual Tensor input(size_t index) const = 0;
  virtual Tensor output(size_t index = 0) const = 0;

  // The gradient of an output. With several outputs, some may be undefined.
  virtual const Tensor& grad(size_t output = 0) const = 0;
  virtual void Set(size_t input, Tensor gradient) = 0;
  // For a formula that computes the gradients of the first inputs together.
  void SetAll(TensorList gradients) {
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (needs(i)) Set(i, std::move(gradients[i]));
    }
  }

 protected:
  ~GradContext() = default;
};

// A set of an op's inputs and outputs.
using SaveMask = uint32_t;
inline constexpr int kMaxNamedInputs = 8;
constexpr SaveMask SaveInput(int index) { return SaveMask{1} << index; }
constexpr SaveMask SaveOutput(int index = 0) { return SaveMask{1} << (16 + index); }
// All inputs from `index` on, however many there are.
constexpr SaveMask SaveInputsFrom(int index) { return (SaveMask{0xffff} << index) & 0xffffU; }

// A view's place in its storage, which a view op edits.
struct ViewGeometry {
  TensorMeta meta;
  int64_t offset;
};

struct ViewPart {
  const OpExpr* op;
  Attrs attrs;
};

// What autocast does to an op's floating-point inputs, other than float64 ones.
enum class AutocastPolicy : uint8_t { kKeep, kLower, kFloat32 };

// Lets FindOp find the op, and returns its kernels.
KernelSet* RegisterOp(std::string_view name, const OpExpr* op);

// A primitive op: all that the interpreters know about it. Each is a constant that lives as long
// as the process, and has exactly one of `infer`, `view` and `parts`, unless its calls bring a
// body.
struct OpExpr {
  std::string_view name;

  // Describes the outputs that the kernel registered under `name` computes.
  void (*infer)(InferContext&) = nullptr;
  // Turns the geometry of the only input into that of the output, which shares its memory.
  void (*view)(ViewGeometry&, const Attrs&) = nullptr;
  // Lists one view op for each output.
  std::vector<ViewPart> (*parts)(const TensorMeta&, const Attrs&) = nullptr;

  // Null: the outputs are not differentiable.
  void (*grad)(GradContext&) = nullptr;
  // For each input, what its gradient reads. Only what is needed is kept alive.
  std::array<SaveMask, kMaxNamedInputs> saves{};
  // Outputs that carry no gradient, although they are floating point. One bit each.
  uint32_t constant_outputs = 0;

  // Whether the kernel updates this input in place, as batch norm does its running statistics.
  bool (*writes)(const Attrs&, size_t input) = nullptr;
  AutocastPolicy autocast = AutocastPolicy::kKeep;
  bool is_random = false;
  // Other ranks wait for the call, so it is never skipped, merged, moved or repeated.
  bool communicates = false;
  // The inputs may be on different devices; inference then checks them.
  bool crosses_devices = false;
  // For ops that share these functions with a family: which member this is.
  const void* family_data = nullptr;

  KernelSet* kernels = RegisterOp(name, this);
};

// Null if there is none of this name.
const OpExpr* FindOp(std::string_view name);
// Every op that FindOp finds, sorted by name.
std::vector<const OpExpr*> AllOps();

}  // namespace oneflow
