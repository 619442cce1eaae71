#include "oneflow/autograd/engine.h"

#include <algorithm>
#include <memory_resource>
#include <queue>
#include <unordered_map>

#include "oneflow/autograd/stream_order.h"
#include "oneflow/autograd/variable.h"
#include "oneflow/device/profiler.h"
#include "oneflow/dispatch/interpreter.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/global.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::autograd {
namespace {

// The one place where broadcasting, promotion and device moves are undone.
Tensor Conform(Tensor grad, const TensorMeta& meta) {
  if (grad.shape() != meta.shape) grad = ops::SumToSize(grad, meta.shape);
  if (grad.dtype() == meta.dtype && grad.device() == meta.device) return grad;
  if (grad.device().is_global() && !meta.device.is_global())
    grad = ops::Gathered(grad, meta.device);
  return ops::To(grad, ops::TensorOptions::Like(meta));
}

bool CanAddInto(const Tensor& grad) {
  return !GradEnabled() && grad.IsSoleOwner() && IsDense(grad.shape(), grad.strides());
}

void AddInto(Tensor& total, Tensor grad) {
  if (!total) {
    total = std::move(grad);
    return;
  }
  if (!CanAddInto(total) && CanAddInto(grad)) std::swap(total, grad);
  total = ops::Add(total, grad, 1, CanAddInto(total) ? ops::Dest::InPlace(total) : ops::Dest{});
}

void RequireNoNan(const TensorList& grads, std::span<const bool> needs) {
  for (size_t i = 0; i < grads.size(); ++i) {
    if (!needs[i] || !grads[i] || grads[i].device().is_meta()) continue;
    Require(!ops::Item(ops::Any(ops::Isnan(grads[i]))).To<bool>(),
            "returned nan values in the gradient of input ", i);
  }
}

constinit thread_local int running_passes = 0;
constinit thread_local bool pass_accumulates = false;
thread_local std::vector<std::function<void(bool)>> end_callbacks;

void EndPass(bool succeeded) {
  while (running_passes == 1 && !end_callbacks.empty()) {
    const std::function<void(bool)> callback = std::move(end_callbacks.front());
    end_callbacks.erase(end_callbacks.begin());
    callback(succeeded);
  }
}

// One backward pass. It keeps all its state here, so passes may nest and run on several threads.
class BackwardPass {
 public:
  BackwardPass(std::vector<Edge> roots, std::vector<Edge> targets, const BackwardOptions& options)
      : roots_(std::move(roots)),
        targets_(std::move(targets)),
        options_(options),
        results_(targets_.size()) {
    Discover();
    if (!targets_.empty()) Prune();
    ++running_passes;
    pass_accumulates = options.accumulate;
  }
  BackwardPass(const BackwardPass&) = delete;
  BackwardPass& operator=(const BackwardPass&) = delete;
  ~BackwardPass() {
    EndPass(false);
    --running_passes;
    pass_accumulates = outer_accumulates_;
  }

  std::vector<Tensor> Run(std::vector<Tensor> root_grads) {
    for (size_t i = 0; i < roots_.size(); ++i) Send(roots_[i], std::move(root_grads[i]));
    for (Task* task : order_) {
      if (task->waiting == 0 && task->needed) ready_.push(task);
    }
    while (!ready_.empty()) {
      Task& task = *ready_.top();
      ready_.pop();
      Host().check_signals();
      try {
        profiler::IsOn() ? RunProfiled(task) : RunTask(task);
      } catch (Error& error) {
        error.SetOrigin(task.node->name());
        if (const std::string* stack = task.node->forward_stack()) {
          error.AddNote(Join({"Traceback of the forward call behind it:\n", *stack}));
        }
        throw;
      }
    }
    streams_.Join();
    EndPass(true);
    return std::move(results_);
  }

 private:
  struct Task {
    Node* node = nullptr;  // The roots keep every node alive.
    int64_t waiting = 0;   // Edges into the node that have yet to deliver.
    bool needed = true;    // It is a target, or leads to one.
    SmallVector<size_t, 1> targets;
    TensorList grads;
  };

  // Leaves go first: a finished gradient frees its buffer, and can start on its way to other ranks.
  struct RunsLater {
    bool operator()(const Task* a, const Task* b) const {
      return std::pair(a->node->is_leaf(), a->node->sequence()) <
             std::pair(b->node->is_leaf(), b->node->sequence());
    }
  };

  Task& TaskFor(const Edge& edge) {
    Task& task = tasks_[edge.node.get()];
    if (!task.node) {
      task.node = edge.node.get();
      order_.push_back(&task);
    }
    return task;
  }

  void Discover() {
    for (const Edge& root : roots_) TaskFor(root);
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows as it is walked.
    for (size_t i = 0; i < order_.size(); ++i) {
      for (const Edge& edge : order_[i]->node->inputs) {
        if (edge) ++TaskFor(edge).waiting;
      }
    }
  }

  void Prune() {
    for (size_t i = 0; i < targets_.size(); ++i) {
      const auto found = tasks_.find(targets_[i].node.get());
      if (found != tasks_.end()) found->second.targets.push_back(i);
    }
    // A node is younger than its inputs, so this order settles them before it.
    std::ranges::sort(order_, {}, [](const Task* task) { return task->node->sequence(); });
    for (Task* task : order_) {
      task->needed =
          !task->targets.empty() ||
          std::ranges::any_of(task->node->inputs, [&](const Edge& edge) { return Needs(edge); });
    }
  }

  bool Needs(const Edge& edge) { return edge && (targets_.empty() || TaskFor(edge).needed); }

  Task& Send(const Edge& edge, Tensor grad) {
    Task& task = TaskFor(edge);
    if (!grad) return task;
    grad = Conform(std::move(grad), task.node->outputs[edge.output].meta);
    task.grads.resize(task.node->outputs.size());
    const CurrentStreamScope scope(streams_.HandOver(grad.device(), *task.node));
    AddInto(task.grads[edge.output], std::move(grad));
    return task;
  }

  // Runs the hook on a complete gradient, and hands it to the tensor that keeps it.
  void Complete(const Node& node, const NodeOutput& output, Tensor& grad) const {
    if (grad.device().is_global() && node.is_leaf() && output.keeper &&
        output.keeper->meta.device == grad.device() && output.keeper->meta.shape == grad.shape())
      grad = ops::SpreadForLeaf(grad, Tensor(Ref<TensorImpl>::Share(output.keeper)));
    if (output.hook) grad = (*output.hook)(grad);
    const bool keeps = options_.accumulate || !node.is_leaf();
    if (!keeps || !output.keeper || !output.keeper->requires_grad) return;
    const Tensor keeper(Ref<TensorImpl>::Share(output.keeper));
    const size_t index = WatchOf(keeper).index;
    const std::shared_ptr<GradObserver> observer = WatchOf(keeper).observer.lock();
    if (observer) observer->BeforeGrad(index);
    AccumulateGrad(keeper, node.is_leaf() ? std::move(grad) : grad);
    if (output.post_hook) (*output.post_hook)(keeper);
    if (observer) observer->AfterGrad(index);
  }

  // User code may hold a waiting gradient and rebind it, and kernels trust its shape. So the step
  // gets its own alias of any that is held elsewhere, and checks it last thing.
  static void Secure(Tensor& grad, const TensorMeta& meta) {
    if (grad.impl()->host_object()) grad = GradEnabled() ? ops::Alias(grad) : grad.Detached();
    Require(
        grad.shape() == meta.shape && grad.dtype() == meta.dtype && grad.device() == meta.device,
        "expected a ", meta.dtype, " gradient of shape ", meta.shape, " on ", meta.device,
        ", but a hook or custom backward has made it ", grad.dtype(), " of shape ", grad.shape(),
        " on ", grad.device());
  }

  [[gnu::cold]] void RunProfiled(Task& task) {
    const profiler::Span span(profiler::Kind::kBackward, task.node->name());
    RunTask(task);
  }

  void RunTask(Task& task) {
    Node& node = *task.node;
    const CurrentStreamScope scope(streams_.StreamFor(node));
    TensorList grads = std::move(task.grads);
    for (size_t i = 0; i < grads.size(); ++i) {
      if (grads[i]) Complete(node, node.outputs[i], grads[i]);
    }
    if (!grads.empty() && !options_.accumulate) {
      for (const size_t target : task.targets) results_[target] = grads[targets_[target].output];
    }

    SmallVector<bool, 8> needs;
    for (const Edge& edge : node.inputs) needs.push_back(Needs(edge));
    TensorList input_grads(node.inputs.size());
    if ((!grads.empty() || node.RunsWithoutGrads()) && std::ranges::count(needs, true) > 0) {
      grads.resize(node.outputs.size());
      for (size_t i = 0; i < grads.size(); ++i) {
        if (grads[i]) Secure(grads[i], node.outputs[i].meta);
      }
      node.Backward(grads, needs, input_grads);
      if (AnomalyEnabled() && AnomalyChecksNan() && !Tracing()) RequireNoNan(input_grads, needs);
      if (!options_.retain_graph) node.ReleaseSaved();
    }
    // Dropping these first lets a gradient that was passed on be added to in place.
    grads.clear();
    for (size_t i = 0; i < needs.size(); ++i) {
      if (!needs[i]) continue;
      Task& next = Send(node.inputs[i], std::move(input_grads[i]));
      if (--next.waiting == 0) ready_.push(&next);
    }
  }

  std::vector<Edge> roots_;
  std::vector<Edge> targets_;
  BackwardOptions options_;
  bool outer_accumulates_ = pass_accumulates;
  StreamOrder streams_;
  std::vector<Tensor> results_;
  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::unordered_map<Node*, Task> tasks_{&arena_};
  std::vector<Task*> order_;
  std::priority_queue<Task*, std::vector<Task*>, RunsLater> ready_;
};

std::vector<Edge> EdgesOf(TensorSpan tensors, const char* role) {
  std::vector<Edge> edges;
  for (const Tensor& tensor : tensors) {
    Require(tensor.requires_grad(), role, " ", edges.size(),
            " does not require grad and does not have a grad_fn");
    edges.push_back(GradientEdge(tensor));
  }
  return edges;
}

Tensor RootGrad(const Tensor& root, const Tensor& given) {
  if (!given) {
    Require(root.numel() == 1,
            "a gradient can be implied only for an output with one element, but ",
            "this one has shape ", root.shape());
    return ops::OnesLike(root);
  }
  Require(given.shape() == root.shape(), "an output has shape ", root.shape(),
          ", but the gradient given for it has shape ", given.shape());
  return given;
}

}  // namespace

bool InBackwardPass() { return running_passes > 0; }
bool PassAccumulates() { return pass_accumulates; }
void AtEndOfPass(std::function<void(bool)> callback) {
  end_callbacks.push_back(std::move(callback));
}

std::vector<Tensor> RunBackward(TensorSpan roots, TensorSpan root_grads, TensorSpan inputs,
                                const BackwardOptions& options) {
  Require(roots.size() == root_grads.size(), "got ", root_grads.size(), " gradients for ",
          roots.size(), " outputs");
  Require(options.accumulate || !inputs.empty(), "inputs cannot be empty");
  BackwardPass pass(EdgesOf(roots, "output"), EdgesOf(inputs, "input"), options);
  std::vector<Tensor> grads;
  grads.reserve(roots.size());
  for (size_t i = 0; i < roots.size(); ++i) grads.push_back(RootGrad(roots[i], root_grads[i]));
  if (options.accumulate) std::ranges::for_each(inputs, RetainGrad);

  const GradModeScope mode(options.create_graph);
  // Each gradient is computed in the dtype that its forward op ran in.
  const NoAutocastScope no_autocast;
  std::vector<Tensor> results = pass.Run(std::move(grads));
  if (options.accumulate) return {};
  for (size_t i = 0; i < results.size(); ++i) {
    Require(results[i] || options.allow_unused, "input ", i,
            " was not used to compute the outputs. Pass allow_unused=True to get None for it");
  }
  return results;
}

}  // namespace oneflow::autograd
