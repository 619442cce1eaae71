#include "oneflow/autograd/variable.h"

#include <pthread.h>
#include <unistd.h>

#include <thread>

#include "oneflow/autograd/trace_journal.h"
#include "oneflow/autograd/view_history.h"
#include "oneflow/dispatch/interpreter.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/math.api.h"

namespace oneflow::autograd {
namespace {

// Where a leaf's gradients gather. The engine hands them to the keeper.
class LeafNode final : public Node {
 public:
  std::string name() const override { return "AccumulateGrad"; }
  void Backward(TensorList&, std::span<const bool>, TensorList&) override {}
};

struct State final : AutogradSlot {
  explicit State(TensorImpl* owner) : owner(owner) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() override {
    StopKeeping();
    for (const Ref<Node>& node : former_leaves) node->outputs[0].keeper = nullptr;
  }

  NodeOutput& slot() const { return edge.node->outputs[edge.output]; }
  bool is_keeper() const { return edge && slot().keeper == owner; }
  void StopKeeping() const {
    if (is_keeper()) slot().keeper = nullptr;
  }

  TensorImpl* owner;
  Edge edge;  // The history, or for a leaf its own node.
  Tensor grad;
  GradWatch watch;
  int64_t edge_version = -1;  // For a view: when `edge` was made. See Note [Views and history].
  // Nodes that the leaf had before it was rebound, for as long as graphs lead to them.
  std::vector<Ref<Node>> former_leaves;
  // Who is adding to `grad`. A forked child does not inherit that thread, hence the process.
  pid_t adding_process = 0;
  std::thread::id adding_thread;
};

State* FindState(const Tensor& tensor) {
  return static_cast<State*>(tensor.impl()->autograd.get());
}

State& StateOf(const Tensor& tensor) {
  TensorImpl* impl = tensor.impl();
  if (!impl->autograd) impl->autograd = std::make_unique<State>(impl);
  return *FindState(tensor);
}

bool SameKind(const TensorMeta& a, const TensorMeta& b) {
  return a.shape == b.shape && a.dtype == b.dtype && a.device == b.device;
}

// A leaf that was rebound gets a new node, as graphs made before still describe the old value.
void RefreshLeaf(const Tensor& tensor, State& state) {
  if (state.edge && SameKind(state.slot().meta, tensor.meta())) {
    if (state.slot().meta.strides != tensor.strides()) state.slot().meta.strides = tensor.strides();
    return;
  }
  const Ref<Node> node = MakeRef<LeafNode>();
  NodeOutput& output = node->outputs.emplace_back();
  output.meta = tensor.meta();
  output.keeper = tensor.impl();
  if (state.is_keeper()) {
    output.hook = std::move(state.slot().hook);
    output.post_hook = std::move(state.slot().post_hook);
    std::erase_if(state.former_leaves, [](const Ref<Node>& former) {
      if (former->use_count() == 1) former->outputs[0].keeper = nullptr;
      return former->use_count() == 1;
    });
    state.former_leaves.push_back(state.edge.node);
  }
  state.edge = {node};
  node->JoinHostGraph(output.hook || output.post_hook);
}

pid_t process_id = [] {
  pthread_atfork(nullptr, nullptr, [] { process_id = getpid(); });
  return getpid();
}();

// Kernels run without the host lock, so two backward passes could add to one gradient at once.
class AccumulationTurn {
 public:
  explicit AccumulationTurn(State& state) : state_(state) {
    while (state_.adding_process == process_id) {
      Require(state_.adding_thread != std::this_thread::get_id(),
              "a backward pass cannot add to a gradient while this thread is adding to it");
      Host().check_signals();
      const HostUnlock unlock;
      std::this_thread::yield();
    }
    state_.adding_process = process_id;
    state_.adding_thread = std::this_thread::get_id();
  }
  AccumulationTurn(const AccumulationTurn&) = delete;
  AccumulationTurn& operator=(const AccumulationTurn&) = delete;
  ~AccumulationTurn() { state_.adding_process = 0; }

 private:
  State& state_;
};

void RequireUnrecordedRebind(const Tensor& tensor) {
  Require(!tensor.requires_grad() || (!GradEnabled() && IsLeaf(tensor)),
          "cannot change the memory or size of a tensor that requires grad");
}

}  // namespace

Edge GradientEdge(const Tensor& tensor) {
  if (!tensor.requires_grad()) return {};
  TensorImpl& impl = *tensor.impl();
  State& state = StateOf(tensor);
  if (impl.is_view() && state.edge_version != impl.version()->value) {
    Require(impl.view.tracked,
            "a custom Function returned this view, and its memory has since been modified in "
            "place, which would bypass the Function's backward. Return a clone from forward");
    if (impl.view.base.requires_grad()) SetHistory(tensor, RebuildViewHistory(tensor));
  }
  if (!state.edge || state.edge.node->is_leaf()) RefreshLeaf(tensor, state);
  Require(state.slot().meta.shape == tensor.shape(), "a tensor that was computed with shape ",
          state.slot().meta.shape, " has since been given the shape ", tensor.shape(),
          " outside autograd, so its history no longer applies");
  return state.edge;
}

Edges GradientEdges(TensorSpan tensors) {
  Edges edges;
  edges.reserve(tensors.size());
  for (const Tensor& tensor : tensors) edges.push_back(tensor ? GradientEdge(tensor) : Edge{});
  return edges;
}

Tensor WithHistory(const Tensor& value, Edge edge) {
  Tensor alias = value.Detached();
  SetHistory(alias, std::move(edge));
  return alias;
}

Ref<Node> GradFn(const Tensor& tensor) {
  if (tensor.impl()->is_view() && tensor.impl()->view.tracked) GradientEdge(tensor);
  const State* state = FindState(tensor);
  return state && state->edge && !state->edge.node->is_leaf() ? state->edge.node : Ref<Node>();
}

void SetHistory(const Tensor& tensor, Edge edge) {
  TraceJournal::BeforeNewHistory(tensor);
  TensorImpl& impl = *tensor.impl();
  State& state = StateOf(tensor);
  const bool retained = state.is_keeper() && !state.edge.node->is_leaf();
  state.StopKeeping();
  // The old history dies last, as that can run host code.
  std::swap(state.edge, edge);
  impl.requires_grad = static_cast<bool>(state.edge);
  if (retained && state.edge) state.slot().keeper = &impl;
  if (impl.is_view()) state.edge_version = impl.version()->value;
}

void SetRequiresGrad(const Tensor& tensor, bool requires_grad) {
  if (!IsLeaf(tensor)) {
    Require(requires_grad,
            "requires_grad can be turned off only for a leaf. Use detach() for a computed tensor");
    return;
  }
  Require(!requires_grad || IsInexact(tensor.dtype()),
          "only floating-point and complex tensors can require grad, but this one is ",
          tensor.dtype());
  Require(!requires_grad || !tensor.storage().is_inference() || InferenceModeEnabled(),
          "an inference tensor cannot require grad outside inference mode. Clone it first");
  tensor.impl()->requires_grad = requires_grad;
  // A leaf is where history starts, so from here on it is the base of its own views.
  if (requires_grad) tensor.impl()->view = {};
}

const Tensor& Grad(const Tensor& tensor) {
  static const Tensor none;
  TraceJournal::BeforeGradUse(tensor);
  const State* state = FindState(tensor);
  return state ? state->grad : none;
}

void SetGrad(const Tensor& tensor, Tensor grad) {
  if (grad) {
    Require(!grad.is(tensor), "a tensor cannot be its own gradient");
    Require(SameKind(grad.meta(), tensor.meta()), "the gradient must be ", tensor.dtype(),
            " of shape ", tensor.shape(), " on ", tensor.device(), ", but is ", grad.dtype(),
            " of shape ", grad.shape(), " on ", grad.device());
  }
  TraceJournal::BeforeGradUse(tensor);
  ExchangeGrad(tensor, std::move(grad));
}

Tensor ExchangeGrad(const Tensor& tensor, Tensor grad) {
  if (grad || FindState(tensor)) std::swap(StateOf(tensor).grad, grad);
  return grad;
}

void AccumulateGrad(const Tensor& tensor, Tensor grad) {
  Require(grad.shape() == tensor.shape(), "a tensor changed its shape from ", grad.shape(), " to ",
          tensor.shape(), " between the forward and the backward pass");
  if (!SameKind(grad.meta(), tensor.meta())) grad = ops::To(grad, ops::TensorOptions::Like(tensor));
  TraceJournal::BeforeGradUse(tensor);
  State& state = StateOf(tensor);
  const AccumulationTurn turn(state);
  if (const Tensor total = state.grad) {
    SetGrad(tensor,
            ops::Add(total, grad, 1, GradEnabled() ? ops::Dest{} : ops::Dest::InPlace(total)));
    return;
  }
  // A gradient laid out like its parameter lets the optimizer run over both as flat arrays.
  const Dims strides = ops::StridesLike(tensor);
  if (!GradEnabled() && !grad.requires_grad() && grad.IsSoleOwner() &&
      SameLayout(grad.shape(), grad.strides(), strides)) {
    grad.impl()->Rebind({grad.shape(), strides, grad.dtype(), grad.device()}, grad.impl()->storage,
                        grad.offset());
    SetGrad(tensor, std::move(grad));
  } else {
    SetGrad(tensor, ops::CopyWithStrides(grad, strides));
  }
}

void RetainGrad(const Tensor& tensor) {
  Require(tensor.requires_grad(), "a tensor that does not require grad has no gradient to retain");
  if (!IsLeaf(tensor)) StateOf(tensor).slot().keeper = tensor.impl();
}

bool RetainsGrad(const Tensor& tensor) { return !IsLeaf(tensor) && StateOf(tensor).is_keeper(); }

GradWatch& WatchOf(const Tensor& leaf) { return StateOf(leaf).watch; }

Node* RecordedNode(const Tensor& tensor) {
  const State* state = FindState(tensor);
  return state ? state->edge.node.get() : nullptr;
}

Edge RecordedHistory(const Tensor& tensor) {
  const Node* node = RecordedNode(tensor);
  return node && !node->is_leaf() ? FindState(tensor)->edge : Edge{};
}

void RequireRecordableWrite(const Tensor& tensor) {
  const TensorImpl& impl = *tensor.impl();
  const Tensor& base = impl.is_view() ? impl.view.base : tensor;
  Require(!base.requires_grad() || !IsLeaf(base), impl.is_view() ? "a view of " : "",
          "a leaf tensor that requires grad is being used in an in-place operation. Do that under "
          "no_grad(), or on a clone");
  if (!impl.is_view()) return;
  Require(impl.view.tracked || !(base.requires_grad() || impl.requires_grad),
          "a view that was made with gradients off, or inside a custom Function, is being modified "
          "inplace with gradients on. Clone it first");
  bool keeps_numbers = true;
  for (const ViewStep* step = impl.view.last_step.get(); step; step = step->previous.get())
    keeps_numbers &= step->op->grad != nullptr;
  Require(
      keeps_numbers && !OverlapsItself(base.shape(), base.strides()),
      "cannot differentiate a write to a view of another dtype, or of a self-overlapping tensor");
}

Tensor Data(const Tensor& tensor) {
  return Tensor(
      MakeRef<TensorImpl>(TensorMeta(tensor.meta()), tensor.impl()->storage, tensor.offset()));
}

void SetData(const Tensor& tensor, const Tensor& source) {
  Require(!tensor.requires_grad() || IsInexact(source.dtype()),
          "the data of a tensor that requires grad must be floating point, but got ",
          source.dtype());
  if (tensor.impl()->is_view()) GradientEdge(tensor);
  TraceJournal::BeforeRebind(tensor);
  tensor.impl()->Rebind(source.meta(), source.impl()->storage, source.offset());
}

void SetStorage(const Tensor& tensor, const Tensor& source) {
  RequireUnrecordedRebind(tensor);
  Require(source.dtype() == tensor.dtype() && source.device() == tensor.device(), "expected ",
          tensor.dtype(), " on ", tensor.device(), ", but got ", source.dtype(), " on ",
          source.device());
  tensor.impl()->version()->Bump("set");
  SetData(tensor, source);
}

void Resize(const Tensor& tensor, const Dims& shape, MemoryFormat format) {
  if (shape == tensor.shape() && format == MemoryFormat::kContiguous) return;
  Require(!tensor.requires_grad(), "cannot resize a tensor that requires grad");
  TraceJournal::BeforeRebind(tensor);
  ops::ResizeInPlace(tensor, shape, StridesFor(shape, format));
  tensor.impl()->version()->Bump("resize");
}

void DetachInPlace(const Tensor& tensor) {
  Require(!tensor.impl()->is_view(), "a view cannot be detached in place. Use detach()");
  if (IsLeaf(tensor)) {
    tensor.impl()->requires_grad = false;
  } else {
    SetHistory(tensor, {});
  }
}

void BecomeView(const Tensor& tensor, const Tensor& view) {
  if (RecordsHistory({tensor})) RequireRecordableWrite(tensor);
  Edge history = GradientEdge(view);
  TensorImpl& impl = *tensor.impl();
  ViewOrigin origin = impl.is_view() ? view.impl()->view : ViewOrigin{};
  origin.tracked = impl.view.tracked;
  TraceJournal::BeforeRebind(tensor);
  impl.Rebind(view.meta(), impl.storage, view.offset());
  impl.view = std::move(origin);
  impl.version()->Bump("a change of shape");
  if (history) SetHistory(tensor, std::move(history));
}

}  // namespace oneflow::autograd
