#include "oneflow/device/accelerator.h"

#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/module.h"
#include "oneflow/device/plugin.h"
#include "oneflow/dispatch/kernel.h"
#include "oneflow/distributed/job_place.h"
#include "oneflow/ops/copy.h"

// What oneflow.cuda is made of.
namespace oneflow::python {
namespace {

using StreamBox = Box<Stream*>;
using EventBox = Box<std::shared_ptr<Event>>;

Accelerator& Cuda() { return AcceleratorFor(DeviceType::kCuda); }

Device CudaDeviceAt(const Arguments& a, size_t slot) {
  const Device device = a.Get<Device>(slot, {DeviceType::kCuda});
  Require<kValueError>(device.type == DeviceType::kCuda, "expected a cuda device, but got ",
                       device);
  return ResolveDevice(device);
}

template <class T>
T UnboxAt(const Arguments& a, size_t slot, const char* expected) {
  Require<kTypeError>(Box<T>::Holds(a.object(slot)), "expected ", expected, ", but got ",
                      TypeName(a.object(slot)));
  return Box<T>::Of(a.object(slot));
}
Stream& StreamAt(const Arguments& a, size_t slot) { return *UnboxAt<Stream*>(a, slot, "a stream"); }
std::shared_ptr<Event> EventAt(const Arguments& a, size_t slot) {
  return UnboxAt<std::shared_ptr<Event>>(a, slot, "an event");
}

Allocator& AllocatorAt(const Arguments& a) { return CurrentStream(CudaDeviceAt(a, 0)).allocator(); }

// For a binding that returns nothing.
template <void (*kBody)(const Arguments&)>
PyObject* Procedure(const Arguments& a) {
  kBody(a);
  return None();
}

void SetSetting(const Arguments& a) {
  static constexpr std::pair<std::string_view, std::atomic<bool> AcceleratorSettings::*> kNames[] =
      {
          {"matmul_tf32", &AcceleratorSettings::matmul_tf32},
          {"convolution_tf32", &AcceleratorSettings::convolution_tf32},
          {"reduced_precision_sums", &AcceleratorSettings::reduced_precision_sums},
          {"deterministic", &AcceleratorSettings::deterministic},
          {"time_algorithms", &AcceleratorSettings::time_algorithms},
          {"fuse_norm_add_relu", &AcceleratorSettings::fuse_norm_add_relu},
          {"replay_graphs", &AcceleratorSettings::replay_graphs},
      };
  for (const auto& [name, member] : kNames) {
    if (name != a.Get<std::string_view>(0)) continue;
    Settings().*member = a.Get<bool>(1);
    return;
  }
  Fail<kValueError>("there is no setting '", a.Get<std::string_view>(0), "'");
}

constexpr Binding kFunctions[] = {
    {kPrivate, "_load_plugin(str path) -> None", "Loads a back end's library.",
     Procedure<[](const Arguments& a) {
       Settings().default_device = distributed::LaunchedLocalRank();
       LoadPlugin(std::string(a.Get<std::string_view>(0)));
     }>},
    {kPrivate, "_set_accelerator_setting(str name, bool value) -> None",
     "Sets a member of AcceleratorSettings.", Procedure<SetSetting>},
    {kPrivate, "_seed_accelerators(Generator like) -> None",
     "Gives every GPU's default generator the seed of another.", Procedure<[](const Arguments& a) {
       SeedAcceleratorGenerators(a.Get<Generator*>(0)->state().seed);
     }>},
    {kPrivate, "_kernel_names(Device device) -> list",
     "The primitives that a loaded back end runs.",
     [](const Arguments& a) {
       Object names = Own(PyList_New(0));
       for (const std::string_view name : KernelNames(a.Get<Device>(0).type))
         Check(PyList_Append(names.get(), Own(ToPython(name)).get()));
       return names.Leak();
     }},
    {kPrivate, "_cuda_census() -> tuple", "The number of devices, and why it is 0.",
     [](const Arguments&) {
       std::string why_not;
       const int count = Cuda().DeviceCount(why_not);
       return TupleOf(count, std::string_view(why_not));
     }},
    {kPrivate, "_cuda_is_initialized() -> bool", "Whether a device has been used.",
     [](const Arguments&) { return ToPython(Cuda().IsInitialized()); }},
    {kPrivate, "_cuda_resolve(Device? device) -> device", "The device with its index.",
     [](const Arguments& a) { return ToPython(CudaDeviceAt(a, 0)); }},
    {kPrivate, "_cuda_set_device(Device device) -> None", "Sets this thread's device.",
     Procedure<[](const Arguments& a) { Cuda().SetCurrentDevice(CudaDeviceAt(a, 0)); }>},
    {kPrivate, "_cuda_properties(Device? device) -> tuple",
     "The name, capability, total and free memory, and multiprocessors.",
     [](const Arguments& a) {
       const DeviceProperties found = Cuda().Properties(CudaDeviceAt(a, 0));
       return TupleOf(std::string_view(found.name), found.major, found.minor, found.total_memory,
                      found.free_memory, found.multiprocessors);
     }},
    {kPrivate, "_cuda_synchronize(Device? device) -> None", "Waits for all of a device's streams.",
     Procedure<[](const Arguments& a) { Cuda().Synchronize(CudaDeviceAt(a, 0)); }>},
    {kPrivate, "_cuda_generator(Device? device) -> Generator", "A device's default generator.",
     [](const Arguments& a) {
       return GeneratorBox::New(
           Ref<Generator>::Share(&Cuda().DefaultGenerator(CudaDeviceAt(a, 0))));
     }},
    {kPrivate, "_cuda_current_stream(Device? device) -> _Stream",
     "This thread's stream on a device.",
     [](const Arguments& a) { return StreamBox::New(&CurrentStream(CudaDeviceAt(a, 0))); }},
    {kPrivate, "_cuda_role_stream(Device? device, int role) -> _Stream",
     "The stream for compute (0), copies (1) or communication (2).",
     [](const Arguments& a) {
       const auto role = a.Get<int64_t>(1);
       Require<kValueError>(role >= 0 && role <= static_cast<int64_t>(StreamRole::kCommunication),
                            "there is no role ", role);
       return StreamBox::New(&Cuda().StreamFor(CudaDeviceAt(a, 0), static_cast<StreamRole>(role)));
     }},
    {kPrivate, "_cuda_pooled_stream(Device? device, bool urgent) -> _Stream",
     "The next stream of a pool.",
     [](const Arguments& a) {
       return StreamBox::New(&Cuda().PooledStream(CudaDeviceAt(a, 0), a.Get<bool>(1)));
     }},
    {kPrivate, "_cuda_memory_stats(Device? device) -> tuple",
     "The allocated and reserved bytes, each with its peak.",
     [](const Arguments& a) {
       const MemoryStats stats = AllocatorAt(a).Stats();
       return TupleOf(stats.allocated_bytes, stats.peak_allocated_bytes, stats.reserved_bytes,
                      stats.peak_reserved_bytes);
     }},
    {kPrivate, "_cuda_reset_peaks(Device? device) -> None", "Starts the peaks afresh.",
     Procedure<[](const Arguments& a) { AllocatorAt(a).ResetPeaks(); }>},
    {kPrivate, "_cuda_empty_cache() -> None",
     "Releases the unused memory of every device in use, and pinned memory.",
     Procedure<[](const Arguments&) {
       const HostUnlock unlock;
       Cuda().EmptyCaches();
     }>},
    {kMethod, "pin_memory(Tensor self) -> Tensor",
     "This tensor if it is in pinned memory, and otherwise a copy that is.",
     [](const Arguments& a) { return ToPython(ops::Pinned(a.tensor(0))); }},
    {kMethod, "is_pinned(Tensor self) -> bool",
     "Whether a GPU can copy this memory without waiting.",
     [](const Arguments& a) { return ToPython(a.tensor(0).storage().is_pinned()); }},
    {kMethod, "get_device(Tensor self) -> int", "The index of the GPU, or -1.",
     [](const Arguments& a) { return ToPython(int64_t{a.tensor(0).device().index}); }},
    {kMethod, "record_stream(Tensor self, object stream) -> None",
     "Keeps the memory from being reused while the stream may need it. OneFlow's own ops do this "
     "by themselves.",
     Procedure<[](const Arguments& a) {
       Require<kNotImplementedError>(a.tensor(0).device().type == DeviceType::kCuda,
                                     "expected a tensor on a GPU, but it is on ",
                                     a.tensor(0).device());
       const Object inner = Own(PyObject_HasAttrString(a.object(1), "_native")
                                    ? PyObject_GetAttrString(a.object(1), "_native")
                                    : None());
       Require<kTypeError>(StreamBox::Holds(inner.get()), "expected a stream, but got ",
                           TypeName(a.object(1)));
       if (const Ref<Buffer>& buffer = a.tensor(0).storage().packed_buffer())
         buffer->NoteUse(*StreamBox::Of(inner.get()));
     }>},
};

constexpr Binding kStreamMethods[] = {
    {kMethod, "device(object self) -> device", "Where it runs.",
     [](const Arguments& a) { return ToPython(StreamAt(a, 0).device()); }},
    {kMethod, "handle(object self) -> int", "Its cudaStream_t.",
     [](const Arguments& a) { return ToPython(StreamAt(a, 0).native_handle()); }},
    {kMethod, "make_current(object self) -> None", "Makes it this thread's stream on its device.",
     Procedure<[](const Arguments& a) { Cuda().SetCurrentStream(StreamAt(a, 0)); }>},
    {kMethod, "record(object self, bool timed) -> _Event", "Marks the end of the work so far.",
     [](const Arguments& a) { return EventBox::New(StreamAt(a, 0).RecordEvent(a.Get<bool>(1))); }},
    {kMethod, "wait(object self, object event) -> None",
     "Holds back later work until the event is done.",
     Procedure<[](const Arguments& a) { StreamAt(a, 0).WaitEvent(*EventAt(a, 1)); }>},
    {kMethod, "query(object self) -> bool", "Whether all its work is done.",
     [](const Arguments& a) { return ToPython(StreamAt(a, 0).IsDone()); }},
    {kMethod, "synchronize(object self) -> None", "Waits until it is.",
     Procedure<[](const Arguments& a) { StreamAt(a, 0).Sync(); }>},
};

constexpr Binding kEventMethods[] = {
    {kMethod, "query(object self) -> bool", "Whether it is done.",
     [](const Arguments& a) { return ToPython(EventAt(a, 0)->IsDone()); }},
    {kMethod, "synchronize(object self) -> None", "Waits until it is.",
     Procedure<[](const Arguments& a) { EventAt(a, 0)->Sync(); }>},
    {kMethod, "since(object self, object start) -> float", "The milliseconds since another.",
     [](const Arguments& a) {
       return PyFloat_FromDouble(EventAt(a, 0)->MillisecondsSince(*EventAt(a, 1)));
     }},
};

}  // namespace

void DefineAccelerator(PyObject* module) {
  StreamBox::type = DefineFinalType(module, "oneflow._Stream", "A stream context.",
                                    sizeof(StreamBox), {Slot(Py_tp_dealloc, StreamBox::Dealloc)});
  EventBox::type = DefineFinalType(module, "oneflow._Event", "A recorded event.", sizeof(EventBox),
                                   {Slot(Py_tp_dealloc, EventBox::Dealloc)});
  Define(module, kStreamMethods, StreamBox::type);
  Define(module, kEventMethods, EventBox::type);
  Define(module, kFunctions);
}

}  // namespace oneflow::python
