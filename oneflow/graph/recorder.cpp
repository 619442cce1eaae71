#include "oneflow/graph/recorder.h"

#include <atomic>

#include "oneflow/dispatch/inference.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::graph {
namespace {

constinit thread_local Recorder* innermost = nullptr;
constinit std::atomic<TraceId> last_id{0};

class LazyInterpreter final : public Interpreter {
 public:
  void Run(const OpCall& call, TensorList& outputs) const override {
    Recorder* recorder = Recorder::Active();
    if (!recorder || call.body) {
      RunBelow(Level::kLazy, call, outputs);
    } else if (call.op.infer) {
      recorder->Record(call, outputs);
    } else {
      RunBelow(Level::kLazy, call, outputs);
      recorder->NoteViews(call.inputs[0], outputs);
    }
  }
};

const LazyInterpreter kLazy;
const InterpreterRegistration kRegistration(Level::kLazy, kLazy);

}  // namespace

Recorder::Recorder(Job& job) : job_(job), id_(++last_id), outer_(std::exchange(innermost, this)) {
  SetActiveTrace(id_);
}

Recorder::~Recorder() {
  innermost = outer_;
  SetActiveTrace(outer_trace_);
}

Recorder* Recorder::Active() { return Tracing() ? innermost : nullptr; }

Tensor Recorder::TensorFor(const Operand& operand) {
  if (!operand.present()) return {};
  const Value& value = job_.values[operand.value];
  Ref<Storage> storage = Storage::Lazy(value.device, value.nbytes);
  SetValue(*storage, operand.value);
  return Tensor::OnStorage(std::move(storage), operand.meta, operand.offset);
}

void Recorder::Capture(const Tensor& /*tensor*/) {
  Fail("a pass used a tensor from outside its job");
}

Operand Recorder::OperandFor(const Tensor& tensor) {
  if (!tensor) return {};
  Require(!tensor.device().is_global(), "a job holds pieces, not global tensors");
  Storage& storage = tensor.storage();
  storage.RequireUsableIn(id_);
  if (!storage.is_lazy()) Capture(tensor);
  if (storage.has_shrunk()) RequireWithinStorage(storage, tensor.meta(), tensor.offset());
  if (storage.nbytes() > job_.values[current_.at(&storage)].nbytes) Grow(storage);
  return {current_.at(&storage), tensor.meta(), tensor.offset()};
}

// `resize_` and `out=` enlarge a storage without calling an op.
void Recorder::Grow(const Storage& storage) {
  const Tensor old = TensorFor(job_.BytesOf(current_.at(&storage)));
  const Tensor grown = ops::NewEmpty(old, {storage.nbytes()});
  ops::CopyInPlace(ops::Narrow(grown, 0, 0, old.numel()), old);
  SetValue(storage, current_.at(&grown.storage()));
}

void Recorder::Record(const OpCall& call, TensorList& outputs) {
  const InferredCall inferred = InferCall(call, outputs, Tensor::Lazy);
  if (inferred.device.is_meta()) return;
  Node node{.op = &call.op, .attrs = call.attrs, .device = inferred.device};
  if (!node.kernel().run) {
    Fail<kNotImplementedError>("the op ", call.op.name, " has no kernel for ", node.device);
  }
  node.generator = Ref<Generator>::Share(call.generator);
  node.inputs.reserve(call.inputs.size());
  for (const Tensor& input : call.inputs) node.inputs.push_back(OperandFor(input));
  if (call.dest) OperandFor(*call.dest);
  BeforeNode();
  node.origin = origin;

  // Nothing below raises, so a call that user code catches has left no trace.
  const auto first_new = static_cast<ValueId>(job_.values.size());
  for (const Tensor* tensor : inferred.written) {
    Storage& storage = tensor->storage();
    ValueId& value = current_.at(&storage);
    if (value >= first_new) continue;
    const ValueId after = job_.AddValue(Source::kNode, storage.device(), job_.values[value].nbytes);
    node.updates.push_back({std::exchange(value, after), after});
    // A constant's own bytes are now out of date.
    if (storage.trace() == id_) storage.MarkLazy();
  }
  for (const Tensor& output : outputs) {
    const Storage& storage = output.storage();
    if (!call.dest)
      SetValue(storage, job_.AddValue(Source::kNode, storage.device(), storage.nbytes()));
    node.outputs.push_back({current_.at(&storage), output.meta(), output.offset()});
  }
  job_.nodes.push_back(std::move(node));
}

}  // namespace oneflow::graph
