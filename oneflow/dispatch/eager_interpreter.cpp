#include <algorithm>

#include "oneflow/base/settings.h"
#include "oneflow/dispatch/inference.h"
#include "oneflow/dispatch/kernel_profile.h"
#include "oneflow/dispatch/staging.h"

namespace oneflow {
namespace {

Tensor MakeView(const OpExpr& op, const Tensor& input, const Attrs& attrs) {
  TensorImpl& source = *input.impl();
  ViewGeometry geometry{source.meta, source.offset};
  op.view(geometry, attrs);
  Tensor result = Tensor::OnStorage(source.storage, std::move(geometry.meta), geometry.offset);
  TensorImpl& view = *result.impl();
  view.ShareVersionWith(source);
  if (source.is_view()) {
    view.view = source.view;
  } else {
    view.view.base = input;
    view.view.base_binding = source.binding;
  }
  // With gradients off there is a history to cut only if the input has one.
  view.view.tracked &= op.grad != nullptr && (GradEnabled() || !input.requires_grad());
  view.view.last_step = MakeRef<ViewStep>(std::move(view.view.last_step), op, attrs);
  return result;
}

// The block with which the kernel can read `tensor` as it lies, or 0 if it must be plain.
int VisibleBlock(const Tensor& tensor) {
  const Packing* packing = tensor.storage().packing();
  if (!packing) return 0;
  const Dims& shape = tensor.shape();
  const bool whole = shape.size() == 4 && shape[0] == packing->batch &&
                     shape[1] == packing->channels && shape[2] * shape[3] == packing->pixels &&
                     tensor.dtype() == packing->dtype && tensor.is_contiguous();
  return whole ? packing->block : 0;
}

// Runs one kernel on the calling thread.
class Launch {
 public:
  Launch(const OpCall& call, Device device)
      : call_(call), device_(device), kernel_((*call.op.kernels)[static_cast<int>(device.type)]) {
    if (!kernel_.run) {
      Fail<kNotImplementedError>("the op ", call.op.name, " has no kernel for ", device);
    }
  }

  void Run(const TensorList& outputs) {
    // Unpacking replaces a buffer that two arguments may share, so it comes before any address.
    for (const Tensor& input : call_.inputs) UnpackIfNeeded(input);
    if (call_.dest) UnpackIfNeeded(*call_.dest);
    args_.reserve(call_.inputs.size() + outputs.size());
    for (const Tensor& input : call_.inputs) Bind(input);
    for (const Tensor& output : outputs) {
      if (!call_.dest && output.rank() == 4) PackIfUseful(output);
      Bind(output);
    }

    Stream& stream = CurrentStream(device_);
    const StreamThreadScope scope(stream);
    if (!device_.is_cpu()) NoteUses(stream, outputs);
    if (call_.dest) SnapshotOverlappingInputs(stream);
    const std::span<const TensorArg> args(args_);
    const size_t num_inputs = call_.inputs.size();
    const KernelCall kernel_call{stream,      args.first(num_inputs), args.subspan(num_inputs),
                                 call_.attrs, kernel_.data,           DrawKey()};
    // An accelerator's kernel only queues work, unless it copies from or to the host.
    const bool is_short = device_.is_cpu() ? elements_ < kUnlockElements : !touches_host_;
    if (is_short && !call_.op.communicates) {
      kernel_.run(kernel_call);
      return;
    }
    // Another thread may now unpack, resize or rebind the tensors, but not free this memory.
    for (const Tensor& input : call_.inputs) Pin(input);
    for (const Tensor& output : outputs) Pin(output);
    const HostUnlock unlock;
    kernel_.run(kernel_call);
  }

  std::span<const TensorArg> args() const { return args_; }

 private:
  void UnpackIfNeeded(const Tensor& tensor) const {
    if (!tensor || !tensor.storage().packing()) return;
    if (kernel_.packed == PackedUse::kNone || VisibleBlock(tensor) == 0) tensor.storage().buffer();
  }

  void PackIfUseful(const Tensor& output) const {
    const PackingMode mode = GetPackingMode();
    if (mode == PackingMode::kOff || kernel_.packed < PackedUse::kPropagates) return;
    const bool useful = mode == PackingMode::kAlways ||
                        (kernel_.packed == PackedUse::kProduces
                             ? ComputeType(output.dtype()) == DType::kFloat32
                             : std::ranges::any_of(args_, [&](const TensorArg& arg) {
                                 return arg.block > 0 && arg.device == device_;
                               }));
    if (!useful || !output.is_contiguous() || output.device() != device_) return;
    const Dims& shape = output.shape();
    if (const int block = BackendFor(device_.type).PackingBlock(shape)) {
      output.storage().MarkPacked({block, output.dtype(), shape[0], shape[1], shape[2] * shape[3]});
    }
  }

  void Bind(const Tensor& tensor) {
    TensorArg& arg = args_.emplace_back();
    if (!tensor) return;
    const Packing* packing = tensor.storage().packing();
    arg.data = packing ? tensor.storage().packed_buffer()->data() : tensor.data();
    arg.shape = tensor.shape();
    arg.strides = tensor.strides();
    arg.dtype = tensor.dtype();
    arg.present = true;
    arg.device = tensor.device();
    touches_host_ |= arg.device.is_cpu() && (arg.rank() > 0 || !call_.op.family_data);
    arg.block = packing ? packing->block : 0;
    elements_ = std::max(elements_, arg.numel());
  }

  // Memory from another stream must not be reused there while this one may still need it.
  void NoteUses(Stream& stream, const TensorList& outputs) const {
    const auto note = [&](const Tensor& tensor) {
      if (!tensor || tensor.device().is_cpu()) return;
      tensor.storage().packed_buffer()->NoteUse(
          tensor.device() == device_ ? stream : CurrentStream(tensor.device()));
    };
    std::ranges::for_each(call_.inputs, note);
    if (call_.dest) note(outputs[0]);
  }

  void Pin(const Tensor& tensor) {
    if (tensor) pinned_.push_back(tensor.storage().packed_buffer());
  }

  // Gives `x[1:] += x[:-1]` the result that it would have out of place.
  void SnapshotOverlappingInputs(Stream& stream) {
    const auto end = [](const TensorArg& arg) {
      return arg.data + CheckedExtent(arg.shape, arg.strides) * SizeOf(arg.dtype);
    };
    const TensorArg& dest = args_.back();
    for (size_t i = 0; i < call_.inputs.size(); ++i) {
      TensorArg& input = args_[i];
      if (!input.present || call_.inputs[i].is(*call_.dest)) continue;
      if (input.device != dest.device || input.data >= end(dest) || dest.data >= end(input))
        continue;
      const Staged copy = Staged::Snapshot(stream, input);
      pinned_.push_back(copy.buffer());
      input = copy.arg();
    }
  }

  RandomKey DrawKey() const {
    if (!call_.op.is_random) return {};
    if (!call_.generator) return DefaultGenerator(device_).Draw();
    Require(call_.generator->device().type == device_.type, "expected a generator on ", device_,
            ", but got one on ", call_.generator->device());
    return call_.generator->Draw();
  }

  const OpCall& call_;
  Device device_;
  const Kernel& kernel_;
  SmallVector<TensorArg, 8> args_;
  SmallVector<Ref<Buffer>, 8> pinned_;
  int64_t elements_ = 0;
  bool touches_host_ = false;
};

// The span includes inference and allocation, but not the time that describing it takes.
[[gnu::cold]] void RunProfiled(const OpCall& call, TensorList& outputs) {
  profiler::Span span(profiler::Kind::kKernel, std::string(call.op.name));
  const InferredCall inferred = InferCall(call, outputs, Tensor::Allocate);
  if (inferred.has_work) {
    Launch launch(call, inferred.device);
    span.Follow(CurrentStream(inferred.device));
    launch.Run(outputs);
    span.End();
    const profiler::Options options = profiler::CurrentOptions();
    span.details =
        DescribeKernel(options, call.op.name, call.attrs, launch.args(), call.inputs.size());
    if (options.lines) span.details.line = Host().user_line();
  }
  for (const Tensor* tensor : inferred.written) tensor->storage().CountWrite();
}

// Infers, allocates, and runs the kernel on the device's current stream.
class EagerInterpreter final : public Interpreter {
 public:
  void Run(const OpCall& call, TensorList& outputs) const override {
    const OpExpr& op = call.op;
    if (call.body) {
      call.body->Run(call.inputs, outputs);
    } else if (op.view) {
      outputs.push_back(MakeView(op, call.inputs[0], call.attrs));
    } else if (op.parts) {
      for (const ViewPart& part : op.parts(call.inputs[0].meta(), call.attrs)) {
        outputs.push_back(MakeView(*part.op, call.inputs[0], part.attrs));
      }
    } else if (profiler::IsOn()) [[unlikely]] {
      RunProfiled(call, outputs);
    } else {
      const InferredCall inferred = InferCall(call, outputs, Tensor::Allocate);
      if (inferred.has_work) Launch(call, inferred.device).Run(outputs);
      // Once more, since a graph on another thread may have cached half-written values.
      for (const Tensor* tensor : inferred.written) tensor->storage().CountWrite();
    }
  }
};

const EagerInterpreter kEager;
const InterpreterRegistration kRegistration(Level::kExecute, kEager);

}  // namespace
}  // namespace oneflow
