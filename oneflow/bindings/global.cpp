#include "oneflow/bindings/global.h"

#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/device.h"
#include "oneflow/bindings/module.h"
#include "oneflow/distributed/global/conversion.h"
#include "oneflow/distributed/global/interpreter.h"
#include "oneflow/distributed/global/piece_shapes.h"
#include "oneflow/distributed/global/pieces.h"
#include "oneflow/distributed/global/signature.h"
#include "oneflow/distributed/global/watcher.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/global.h"

namespace oneflow::python {
namespace {

// What global_mode has set; a local device while it is off.
thread_local global::Spread mode;

bool ModeApplies(std::optional<Device> device, bool has_model) {
  return mode.device.is_global() && !has_model && !(device && device->is_global());
}

// The Python package has the classes, and says what is wrong with an argument.
Object Ask(const char* function, PyObject* value) {
  return Call(Import("oneflow._global", function).get(), {value});
}

const Tensor& GlobalAt(const Arguments& a, size_t slot) {
  PlacementOf(a.tensor(slot).device());
  return a.tensor(slot);
}

// Slots 0 and 1 hold tensors and an sbp for each, and slot 2 the fusion settings.
struct Batch {
  explicit Batch(const Arguments& a) : tensors(a.Get<TensorList>(0)) {
    for (const Tensor& tensor : tensors) {
      PlacementOf(tensor.device());
      const Object sbp = Own(PySequence_GetItem(a.object(1), std::ssize(sbps)));
      sbps.push_back(FromPython<Dims>(sbp.get()));
    }
    const auto words = a.Get<Dims>(2);
    Require(words.size() == 5, "expected 5 settings, but got ", words);
    fusion = {words[0] != 0, words[1] != 0, words[2] != 0, words[3], words[4]};
    if (global::Watcher* watcher = global::Watcher::Active()) watcher->Flush();
  }

  TensorList tensors;
  std::vector<NdSbp> sbps;
  global::Fusion fusion;
  global::PieceScope scope;
};

constexpr Binding kBindings[] = {
    {kPrivate, "_global_device(Device type, Dims mesh, Dims ranks) -> device",
     "The device of tensors on a placement.",
     [](const Arguments& a) {
       return ToPython(
           global::UsePlacement({a.Get<Device>(0).type, a.Get<Dims>(1), a.Get<Dims>(2)}));
     }},
    {kPrivate, "_placement_of(Device device) -> tuple | None", "Its mesh and ranks, if it has any.",
     [](const Arguments& a) {
       if (!a.Get<Device>(0).is_global()) return None();
       const Placement& placement = PlacementOf(a.Get<Device>(0));
       return Tuple({Own(ToTuple(placement.mesh)).get(), Own(ToTuple(placement.ranks)).get()})
           .Leak();
     }},
    {kPrivate, "_local_device(Device device) -> device", "Where this rank's pieces lie.",
     [](const Arguments& a) { return ToPython(a.Get<Device>(0).local()); }},
    {kPrivate, "_sbp_of(Tensor tensor) -> tuple", "A number for each axis of the mesh.",
     [](const Arguments& a) { return ToTuple(SbpOf(GlobalAt(a, 0))); }},
    {kPrivate, "_piece_of_storage(Tensor tensor) -> Tensor | None", "This rank's, if it has one.",
     [](const Arguments& a) { return ToPython(ShardOf(GlobalAt(a, 0)).piece); }},
    {kPrivate, "_shard_stamp(Tensor tensor) -> int",
     "Changes when that piece is replaced; 0 for a local tensor.",
     [](const Arguments& a) {
       return ToPython(global::IsGlobal(a.tensor(0)) ? ShardOf(a.tensor(0)).stamp : 0);
     }},
    {kPrivate, "_require_same_request(Tensor tensor, Device device, Dims sbp) -> None",
     "Raises on every rank unless all have a tensor like this, and ask for this layout.",
     [](const Arguments& a) {
       global::RequireSameRequest(GlobalAt(a, 0), PlacementOf(a.Get<Device>(1)), a.Get<Dims>(2));
       return None();
     }},
    {kPrivate,
     "_to_global(Tensor tensor, Device device, Dims sbp, Dims grad_sbp, bool copy) -> Tensor",
     "A global tensor in another layout.",
     [](const Arguments& a) {
       return ToPython(ops::ToGlobal(a.tensor(0), a.Get<Device>(1), a.Get<Dims>(2), a.Get<Dims>(3),
                                     a.Get<bool>(4)));
     }},
    {kPrivate,
     "_local_to_global(Tensor piece, Device device, Dims sbp, bool check, bool copy) -> Tensor",
     "The global tensor of which each rank has a piece.",
     [](const Arguments& a) {
       return ToPython(global::LocalToGlobal(a.tensor(0), a.Get<Device>(1), a.Get<Dims>(2),
                                             a.Get<bool>(3), a.Get<bool>(4)));
     }},
    {kPrivate, "_from_piece(Tensor piece, Device device, Dims sbp, Dims shape) -> Tensor",
     "The same for a known shape. Nothing is sent.",
     [](const Arguments& a) {
       return ToPython(
           global::FromPiece(a.tensor(0), a.Get<Device>(1), a.Get<Dims>(2), a.Get<Dims>(3)));
     }},
    {kPrivate, "_to_local(Tensor tensor) -> Tensor", "This rank's piece.",
     [](const Arguments& a) { return ToPython(global::ToLocal(a.tensor(0))); }},
    {kPrivate, "_gathered(Tensor tensor, Device device) -> Tensor",
     "The whole value on a local device of every rank.",
     [](const Arguments& a) { return ToPython(ops::Gathered(a.tensor(0), a.Get<Device>(1))); }},
    {kPrivate, "_respread(Tensor tensor, Dims sbp) -> None",
     "Spreads the storage anew, for all its aliases.",
     [](const Arguments& a) {
       const global::PieceScope scope;
       global::Respread(GlobalAt(a, 0), a.Get<Dims>(1));
       return None();
     }},
    {kPrivate, "_spread_all(Tensor[] tensors, object sbps, Dims settings) -> tuple",
     "Copies in other layouts, made with fused collectives.",
     [](const Arguments& a) {
       const Batch batch(a);
       return ToPython(global::SpreadAll(batch.tensors, batch.sbps, batch.fusion));
     }},
    {kPrivate, "_trace_read_as(Tensor[] tensors, object sbps, Dims settings, bool once) -> None",
     "Has traced ops see these layouts, or for an empty one the tensor's own.",
     [](const Arguments& a) {
       Require(Tracing(), "no graph is being traced on this thread");
       const Batch batch(a);
       global::ReadAs(batch.tensors, batch.sbps, a.Get<bool>(3), batch.fusion);
       return None();
     }},
    {kPrivate, "_trace_keep_grad(Tensor leaf) -> None",
     "Leaves the gradient that this trace computes as it comes.",
     [](const Arguments& a) {
       Require(Tracing(), "no graph is being traced on this thread");
       ShardOf(GlobalAt(a, 0)).Trace().keeps_grad = true;
       return None();
     }},
    {kPrivate, "_set_global_mode(Device device, Dims sbp) -> None",
     "The layout of this thread's new tensors. A local device turns that off.",
     [](const Arguments& a) {
       mode = {a.Get<Device>(0), a.Get<Dims>(1)};
       return None();
     }},
    {kPrivate, "_set_boxing_log(bool on) -> None", "Whether each boxing is described.",
     [](const Arguments& a) {
       global::SetBoxingLog(a.Get<bool>(0));
       return None();
     }},
    {kPrivate, "_force_signature(int number) -> int",
     "For tests: has each op take this legal signature, counting round, or with -1 the cheapest. "
     "Returns the most that an op has had since the last call.",
     [](const Arguments& a) { return ToPython(global::ForceSignature(a.Get<int64_t>(0))); }},
};

constexpr Property kProperties[] = {
    {"is_global", "Whether the tensor is spread over a placement.",
     [](PyObject* self) { return ToPython(TensorOf(self).device().is_global()); }},
    {"is_local", "Whether the tensor belongs to this process alone.",
     [](PyObject* self) { return ToPython(!TensorOf(self).device().is_global()); }},
};

}  // namespace

std::optional<Device> FactoryDevice(PyObject* placement, PyObject* sbp,
                                    std::optional<Device> device, bool has_model) {
  if (!placement && !sbp) {
    if (!ModeApplies(device, has_model)) return device || has_model ? device : DefaultDevice();
    return device ? Retyped(mode.device, device->type) : mode.device;
  }
  Require<kValueError>(placement && sbp, "placement and sbp must be given together");
  Require<kValueError>(!device, "give either a device or a placement, not both");
  return FromPython<Device>(Ask("device_of", placement).get());
}

Tensor SpreadNew(const Tensor& result, PyObject* sbp, std::optional<Device> device,
                 bool has_model) {
  if (!result.device().is_global()) return result;
  NdSbp wanted = SbpOf(result);
  if (sbp) {
    wanted = FromPython<Dims>(Ask("codes_of", sbp).get());
  } else if (ModeApplies(device, has_model) && mode.sbp.size() == wanted.size()) {
    // The mode is for all new tensors, numbers too.
    for (size_t axis = 0; axis < wanted.size(); ++axis)
      wanted[axis] = mode.sbp[axis] < result.rank() ? mode.sbp[axis] : kBroadcast;
  }
  return ops::ToGlobal(result, result.device(), wanted);
}

void DefineGlobal(PyObject* module) {
  Define(module, kBindings);
  DefineProperties(kProperties);
}

}  // namespace oneflow::python
