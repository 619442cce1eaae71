#include "oneflow/bindings/device.h"

#include <vector>

#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/module.h"

namespace oneflow::python {
namespace {

// Where this thread's factories put their results: `with` blocks, over `set_default_device`.
thread_local std::vector<Device> entered;
thread_local std::optional<Device> chosen;

PyObject* FromTypeAndIndex(const Arguments& a) {
  const Device device = Device::Parse(a.Get<std::string_view>(0));
  if (!a.has(1)) return ToPython(device);
  Require(device.index < 0, "an index was given, but '", device, "' has one already");
  return ToPython(Device::WithIndex(device.type, a.Get<int64_t>(1)));
}

constexpr Binding kConstructor[] = {
    {kPrivate, "device(Device device) -> device", "",
     [](const Arguments& a) { return ToPython(a.Get<Device>(0)); }},
    {kPrivate, "device(str type, int? index=None) -> device", "", FromTypeAndIndex},
};

constexpr Binding kMethods[] = {
    {kMethod, "__reduce__(Device self) -> tuple", "For pickle.",
     [](const Arguments& a) {
       const Object arguments = Own(TupleOf(Join({a.Get<Device>(0).local()})));
       return Tuple({AsObject(DeviceBox::type), arguments.get()}).Leak();
     }},
    {kMethod, "__enter__(Device self) -> device", "Makes it the default within a `with` block.",
     [](const Arguments& a) {
       entered.push_back(a.Get<Device>(0));
       return Py_NewRef(a.object(0));
     }},
    {kMethod, "__exit__(Device self, object? type, object? value, object? traceback) -> None",
     "Ends the block.",
     [](const Arguments&) {
       Require(!entered.empty(), "no `with` block of a device is open in this thread");
       entered.pop_back();
       return None();
     }},
};

constexpr Binding kFunctions[] = {
    {kFunction, "set_default_device(Device? device) -> None",
     "Sets where this thread's factories put a tensor that is given no device.",
     [](const Arguments& a) {
       chosen = a.Optional<Device>(0);
       return None();
     }},
    {kFunction, "get_default_device() -> device",
     "Where this thread's factories put a tensor that is given no device.",
     [](const Arguments&) { return ToPython(ResolveDevice(DefaultDevice().value_or(Device{}))); }},
};

constexpr Property kProperties[] = {
    {"type", "\"cpu\", \"meta\" or \"cuda\".",
     [](PyObject* self) { return ToPython(NameOf(DeviceBox::Of(self).type)); }},
    {"index", "Which device of its type, or None.",
     [](PyObject* self) {
       const int8_t index = DeviceBox::Of(self).index;
       return index < 0 ? None() : ToPython(index);
     }},
};

PyObject* Str(PyObject* self) {
  return Guard("str", [&] { return ToPython(Join({DeviceBox::Of(self).local()})); });
}

PyObject* Repr(PyObject* self) {
  return Guard("repr", [&] {
    const Device device = DeviceBox::Of(self);
    const std::string index = device.index < 0 ? "" : Join({", index=", device.index});
    const std::string placement = device.is_global() ? Join({", of ", device}) : "";
    return ToPython(Join({"device(type='", NameOf(device.type), "'", index, placement, ")"}));
  });
}

Py_hash_t Hash(PyObject* self) {
  const Device device = DeviceBox::Of(self);
  return (device.placement << 8 | (device.index + 1)) * kNumDeviceTypes +
         static_cast<int>(device.type);
}

PyObject* Compare(PyObject* self, PyObject* other, int comparison) {
  if (!DeviceBox::Holds(other) || (comparison != Py_EQ && comparison != Py_NE)) {
    return Py_NewRef(Py_NotImplemented);
  }
  return ToPython((DeviceBox::Of(self) == DeviceBox::Of(other)) == (comparison == Py_EQ));
}

}  // namespace

std::optional<Device> DefaultDevice() { return entered.empty() ? chosen : entered.back(); }

void DefineDevice(PyObject* module) {
  DeviceBox::type = DefineFinalType(
      module, "oneflow.device",
      "device(type, index=None)\n\nWhere a tensor lies, such as \"cpu\", \"meta\" or \"cuda:0\".",
      sizeof(DeviceBox),
      {Slot(Py_tp_new, Construct<kConstructor>), Slot(Py_tp_dealloc, DeviceBox::Dealloc),
       Slot(Py_tp_str, Str), Slot(Py_tp_repr, Repr), Slot(Py_tp_hash, Hash),
       Slot(Py_tp_richcompare, Compare)});
  Define(module, kMethods, DeviceBox::type);
  Define(module, kFunctions);
  DefineProperties(kProperties, DeviceBox::type);
}

}  // namespace oneflow::python
