#include <algorithm>

#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/module.h"
#include "oneflow/dispatch/op_expr.h"
#include "oneflow/graph/job_format.h"
#include "oneflow/graph/node_ops.h"
#include "oneflow/graph/op_contracts.h"
#include "oneflow/graph/plan.h"

namespace oneflow::python {
namespace {

using WorkspaceBox = Box<Ref<graph::Workspace>>;
using PlanBox = Box<Ref<graph::Plan>>;

// Not a smart pointer: a thread that ends with a trace open has no GIL to free it with.
constinit thread_local graph::Trace* open_trace = nullptr;

graph::Trace& ActiveTraceOrFail() {
  Require(open_trace && Tracing(), "no graph is being traced on this thread");
  return *open_trace;
}

std::unique_ptr<graph::Trace> CloseTrace() {
  return std::unique_ptr<graph::Trace>(std::exchange(open_trace, nullptr));
}

Ref<graph::Workspace> WorkspaceAt(const Arguments& a, size_t slot) {
  Require<kTypeError>(WorkspaceBox::Holds(a.object(slot)), "expected a workspace, but got ",
                      TypeName(a.object(slot)));
  return WorkspaceBox::Of(a.object(slot));
}

PyObject* BeginTrace(const Arguments&) {
  if (open_trace) FailTracing("graphs do not nest: one is being traced already");
  open_trace = new graph::Trace;
  return None();
}

PyObject* PauseTracing(const Arguments& a) {
  const bool was_paused = open_trace && !Tracing();
  if (open_trace) SetActiveTrace(a.Get<bool>(0) ? 0 : open_trace->id());
  return ToPython(was_paused);
}

PyObject* SetSection(const Arguments& a) {
  for (int number = 0; number < graph::kNumSections; ++number) {
    const auto section = static_cast<graph::Section>(number);
    if (NameOf(section) != a.Get<std::string_view>(0)) continue;
    ActiveTraceOrFail().SetSection(section);
    return None();
  }
  Fail<kValueError>("there is no section '", a.Get<std::string_view>(0), "'");
}

PyObject* FinishTrace(const Arguments& a) {
  std::unique_ptr<graph::Trace> trace = CloseTrace();
  Require(trace != nullptr, "no graph is being traced on this thread");
  SetActiveTrace(trace->id());
  graph::TracedJob traced = trace->Finish(a.Get<int64_t>(1), a.tensor(2));
  trace.reset();
  return PlanBox::New(MakeRef<graph::Plan>(std::move(traced), WorkspaceAt(a, 0)));
}

PyObject* ToText(std::string_view text) {
  return PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace");
}

PyObject* LoadPlan(const Arguments& a) {
  Require<kTypeError>(PyBytes_Check(a.object(0)), "a saved job is bytes, but got ",
                      TypeName(a.object(0)));
  graph::TracedJob loaded{graph::LoadJob(
      {PyBytes_AS_STRING(a.object(0)), static_cast<size_t>(PyBytes_GET_SIZE(a.object(0)))})};
  for (const graph::State& state : loaded.job.states) {
    const Object given = Call(
        a.object(2), {Own(ToPython(loaded.holders.size())).get(), Own(ToText(state.name)).get()});
    loaded.holders.push_back({RequireTensor(given.get())});
  }
  // After the last call of Python code, which could rebind the earlier tensors.
  for (size_t i = 0; const graph::State& state : loaded.job.states) {
    const Tensor& tensor = loaded.holders[i++][0];
    const TensorMeta& meta = state.tensor.meta;
    Require<kValueError>(
        tensor.meta() == meta && tensor.offset() == state.tensor.offset &&
            tensor.storage().nbytes() >= loaded.job.values[state.tensor.value].nbytes,
        "the saved job needs '", state.name, "' to be ", meta.dtype, " of shape ", meta.shape,
        " and strides ", meta.strides, " at offset ", state.tensor.offset, " of ",
        loaded.job.values[state.tensor.value].nbytes, " bytes on ", meta.device, ", but got ",
        tensor.dtype(), " of shape ", tensor.shape(), " and strides ", tensor.strides(),
        " at offset ", tensor.offset(), " of ", tensor.storage().nbytes(), " bytes on ",
        tensor.device());
  }
  return PlanBox::New(MakeRef<graph::Plan>(std::move(loaded), WorkspaceAt(a, 1)));
}

PyObject* ListPrimitives(const Arguments&) {
  Object table = Own(PyDict_New());
  for (const OpExpr* op : AllOps()) {
    // Groups belong to a process, so no saved job holds an op that communicates.
    if (!op->infer || op->communicates) continue;
    Check(PyDict_SetItem(table.get(), Own(ToText(op->name)).get(),
                         graph::HasContract(*op) ? Py_True : Py_False));
  }
  return table.Leak();
}

constexpr Binding kFunctions[] = {
    {kPrivate, "_is_tracing() -> bool", "Whether this thread's ops are being traced.",
     [](const Arguments&) { return ToPython(Tracing()); }},
    {kPrivate, "_pause_tracing(bool paused) -> bool",
     "Lets ops run eagerly inside a trace. Returns whether it was paused.", PauseTracing},
    {kPrivate, "_begin_trace() -> None", "Starts to trace this thread's ops.", BeginTrace},
    {kPrivate, "_trace_input(Tensor example) -> Tensor", "A lazy tensor for the next argument.",
     [](const Arguments& a) { return ToPython(ActiveTraceOrFail().AddInput(a.tensor(0))); }},
    {kPrivate, "_trace_capture(Tensor tensor, str name) -> None",
     "Names a tensor as state. Without a name, notes one more holder of a state.",
     [](const Arguments& a) {
       ActiveTraceOrFail().NameState(a.tensor(0), a.Get<std::string_view>(1));
       return None();
     }},
    {kPrivate, "_trace_output(Tensor tensor) -> None",
     "Makes a copy of the tensor the next output.",
     [](const Arguments& a) {
       ActiveTraceOrFail().AddOutput(a.tensor(0));
       return None();
     }},
    {kPrivate, "_trace_section(str name) -> None",
     "Puts later ops in 'begin', 'step', 'update' or 'apply'.", SetSection},
    {kPrivate, "_trace_scope(str scope) -> None", "Names the module that later ops belong to.",
     [](const Arguments& a) {
       ActiveTraceOrFail().SetScope(a.Get<std::string_view>(0));
       return None();
     }},
    {kPrivate, "_trace_recompute(bool on) -> bool",
     "Starts or ends a checkpointed stretch. Returns whether one was open.",
     [](const Arguments& a) { return ToPython(ActiveTraceOrFail().SetRecompute(a.Get<bool>(0))); }},
    {kPrivate, "_trace_boxing(bool shared, bool in_line) -> None",
     "Whether readers share a boxing, and whether a GPU's collectives use its current stream.",
     [](const Arguments& a) {
       graph::GlobalTrace& trace = ActiveTraceOrFail().global();
       trace.shares_boxing = a.Get<bool>(0);
       trace.SetInLine(a.Get<bool>(1));
       return None();
     }},
    {kPrivate, "_trace_search(Tensor[] parameters, float step_cost, float collective_cost) -> None",
     "Has the layouts of the global ops that follow, and of these parameters, chosen together.",
     [](const Arguments& a) {
       ActiveTraceOrFail().global().BeginSearch(a.Get<TensorList>(0),
                                                {a.Get<double>(1), a.Get<double>(2)});
       return None();
     }},
    {kPrivate, "_finish_trace(object workspace, int micro_batches, Tensor? gate) -> _Plan",
     "Closes the trace, even if it raises, and compiles it.", FinishTrace},
    {kPrivate, "_abandon_trace() -> None", "Closes the trace, if one is open.",
     [](const Arguments&) {
       CloseTrace();
       return None();
     }},
    {kPrivate, "_load_plan(object job, object workspace, object state_for) -> _Plan",
     "Compiles a saved job. `state_for(index, name)` supplies its state.", LoadPlan},
    {kPrivate, "_write_count(Tensor tensor) -> int", "Grows with each write to its storage.",
     [](const Arguments& a) {
       return ToPython(static_cast<int64_t>(a.tensor(0).storage().writes()));
     }},
    {kPrivate, "_primitives() -> dict",
     "For each op that runs a kernel on one rank, whether a saved job may hold it.",
     ListPrimitives},
};

graph::Plan& Self(const Arguments& a) { return *PlanBox::Of(a.object(0)); }

Object ListOf(const auto& items, const auto& convert) {
  Object list = Own(PyList_New(0));
  for (const auto& item : items) Check(PyList_Append(list.get(), Own(convert(item)).get()));
  return list;
}

Object TupleFrom(const auto& items, const auto& convert) {
  return Own(PyList_AsTuple(ListOf(items, convert).get()));
}

PyObject* DescribeOperand(const graph::Operand& operand) {
  if (!operand.present()) return None();
  return Tuple({Own(ToPython(operand.value)).get(), Own(ToTuple(operand.meta.shape)).get(),
                Own(ToPython(operand.meta.dtype)).get()})
      .Leak();
}

// A copy, since making objects can run code that compiles the plan again.
graph::Job JobOf(const Arguments& a) {
  return a.Get<bool>(1, false) ? Self(a).executable().job() : Self(a).job();
}

PyObject* DescribeNodes(const Arguments& a) {
  const graph::Job job = JobOf(a);
  const auto describe = [&](const graph::Node& node) {
    const Object updates = TupleFrom(node.updates, [](const graph::Update& update) {
      return TupleOf(update.before, update.after);
    });
    return Tuple({Own(ToText(DescribeOp(node))).get(),
                  Own(ToText(NameOf(node.origin.section))).get(),
                  Own(ToText(job.labels[node.origin.scope])).get(),
                  Own(ToText(job.labels[node.origin.line])).get(),
                  TupleFrom(node.inputs, DescribeOperand).get(),
                  TupleFrom(node.outputs, DescribeOperand).get(), updates.get()})
        .Leak();
  };
  return ListOf(job.nodes, describe).Leak();
}

PyObject* DescribeBoundary(const Arguments& a) {
  const graph::Job job = JobOf(a);
  const Object states = TupleFrom(
      job.states, [](const graph::State& state) { return DescribeOperand(state.tensor); });
  return Tuple({TupleFrom(job.inputs, DescribeOperand).get(), states.get(),
                TupleFrom(job.outputs, DescribeOperand).get()})
      .Leak();
}

PyObject* ListStates(const Arguments& a) {
  const graph::Plan& plan = Self(a);
  const auto describe = [&](const graph::State& state) {
    return Tuple({Own(ToText(state.name)).get(),
                  Own(ToPython(plan.state(&state - plan.job().states.data()))).get()})
        .Leak();
  };
  return ListOf(plan.job().states, describe).Leak();
}

PyObject* Stats(const Arguments& a) {
  const graph::Executable& executable = Self(a).executable();
  long long arena = 0;
  long long cache = 0;
  for (const graph::DeviceBytes& each : executable.memory().devices) {
    arena += each.ScratchFor(executable.job());
    cache += each.cache;
  }
  return Py_BuildValue("{sLsLsLsnsn}", "arena_bytes", arena, "cached_bytes", cache,
                       "micro_batches_in_flight", static_cast<long long>(executable.job().lead) + 1,
                       "traced_ops", std::ssize(Self(a).job().nodes), "kernel_calls",
                       static_cast<Py_ssize_t>(executable.num_steps()));
}

PyObject* RunPlan(const Arguments& a) {
  std::optional<graph::Plan::Results> results = Self(a).Run(FromPython<TensorList>(a.object(1)));
  return results ? Tuple({Own(ToPython(std::move(results->outputs))).get(),
                          results->applied ? Py_True : Py_False})
                       .Leak()
                 : None();
}

constexpr Binding kPlanMethods[] = {
    {kMethod, "run(object self, object inputs) -> tuple | None",
     "The outputs, and whether the update was applied. None if the job must be traced again.",
     RunPlan},
    {kMethod, "states(object self) -> list", "The name and tensor of each state.", ListStates},
    {kMethod, "save(object self) -> bytes", "The job as it was traced.",
     [](const Arguments& a) {
       const std::string bytes = graph::SaveJob(Self(a).job());
       return PyBytes_FromStringAndSize(bytes.data(), std::ssize(bytes));
     }},
    {kMethod, "nodes(object self, bool optimized) -> list",
     "The op, section, scope, line, inputs, outputs and updates of each node.", DescribeNodes},
    {kMethod, "boundary(object self, bool optimized=False) -> tuple",
     "The inputs, states and outputs.", DescribeBoundary},
    {kMethod, "stats(object self) -> dict", "The sizes of the job and its memory.", Stats},
};

constexpr Binding kWorkspaceConstructor[] = {
    {kPrivate, "_Workspace() -> _Workspace", "",
     [](const Arguments&) { return WorkspaceBox::New(MakeRef<graph::Workspace>()); }},
};

}  // namespace

void DefineGraph(PyObject* module) {
  WorkspaceBox::type =
      DefineFinalType(module, "oneflow._Workspace", "The arena that the plans of a graph share.",
                      sizeof(WorkspaceBox),
                      {Slot(Py_tp_new, Construct<kWorkspaceConstructor>),
                       Slot(Py_tp_dealloc, WorkspaceBox::Dealloc)});
  PlanBox::type = DefineFinalType(module, "oneflow._Plan", "A compiled job.", sizeof(PlanBox),
                                  {Slot(Py_tp_dealloc, PlanBox::Dealloc)});
  Define(module, kPlanMethods, PlanBox::type);
  Define(module, kFunctions);
}

}  // namespace oneflow::python
