#include "oneflow/base/settings.h"

#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/module.h"

namespace oneflow::python {
namespace {

// In the order of PackingMode.
constexpr std::string_view kPackingNames[] = {"off", "auto", "always"};

PyObject* SetPacking(const Arguments& a) {
  const auto name = a.Get<std::string_view>(0);
  const auto* const found = std::ranges::find(kPackingNames, name);
  Require<kValueError>(found != std::end(kPackingNames),
                       "expected 'off', 'auto' or 'always', but got '", name, "'");
  SetPackingMode(static_cast<PackingMode>(found - kPackingNames));
  return None();
}

Allocator& CpuAllocator() { return CurrentStream({}).allocator(); }

PyObject* GetMemoryStats(const Arguments&) {
  const MemoryStats stats = CpuAllocator().Stats();
  Object dict = Own(PyDict_New());
  for (const auto& [name, bytes] : {std::pair{"allocated_bytes", stats.allocated_bytes},
                                    {"peak_allocated_bytes", stats.peak_allocated_bytes},
                                    {"reserved_bytes", stats.reserved_bytes}}) {
    Check(PyDict_SetItemString(dict.get(), name, Own(ToPython(bytes)).get()));
  }
  return dict.Leak();
}

constexpr Binding kBindings[] = {
    {kFunction, "get_default_dtype() -> dtype", "The dtype that Python floats and factories take.",
     [](const Arguments&) { return ToPython(DefaultDType()); }},
    {kFunction, "set_default_dtype(DType d) -> None",
     "Sets the floating-point dtype that Python floats and factories take.",
     [](const Arguments& a) {
       SetDefaultDType(a.Get<DType>(0));
       return None();
     }},
    {kFunction, "get_num_threads() -> int", "The number of threads that one CPU op uses.",
     [](const Arguments&) { return ToPython(NumThreads()); }},
    {kFunction, "set_num_threads(int num_threads) -> None",
     "Sets the number of threads that one CPU op uses.",
     [](const Arguments& a) {
       SetNumThreads(a.Get<int64_t>(0));
       return None();
     }},
    {kPrivate, "_get_packing() -> str", "Which results are stored in channel blocks.",
     [](const Arguments&) { return ToPython(kPackingNames[static_cast<int>(GetPackingMode())]); }},
    {kPrivate, "_set_packing(str mode) -> None", "Sets packing to 'off', 'auto' or 'always'.",
     SetPacking},
    {kPrivate, "_get_winograd() -> bool", "Whether the CPU may convolve by Winograd's method.",
     [](const Arguments&) { return ToPython(WinogradEnabled()); }},
    {kPrivate, "_set_winograd(bool enabled) -> None", "Allows or forbids Winograd's method.",
     [](const Arguments& a) {
       SetWinogradEnabled(a.Get<bool>(0));
       return None();
     }},
    {kPrivate, "_cpu_instruction_set() -> str", "The code that CPU kernels run on this machine.",
     [](const Arguments&) { return ToPython(BackendFor(DeviceType::kCpu).InstructionSet()); }},
    {kPrivate, "_memory_stats() -> dict", "The CPU allocator's byte counts.", GetMemoryStats},
    {kPrivate, "_empty_cache() -> None", "Returns the CPU allocator's cached memory to the system.",
     [](const Arguments&) {
       CpuAllocator().EmptyCache();
       return None();
     }},
};

}  // namespace

void DefineSettings(PyObject* module) { Define(module, kBindings); }

}  // namespace oneflow::python
