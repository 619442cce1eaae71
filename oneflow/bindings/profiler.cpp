#include "oneflow/device/profiler.h"

#include "oneflow/base/host.h"
#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/module.h"

// What oneflow.profiler is made of.
namespace oneflow::python {
namespace {

PyObject* StopRecording(const Arguments&) {
  profiler::Recording recording;
  {
    const HostUnlock unlock;
    recording = profiler::Stop();
  }
  const Object texts = Own(PyList_New(0));
  for (const std::string& text : recording.texts)
    Check(PyList_Append(texts.get(), Own(ToPython(std::string_view(text))).get()));
  // As bytes, so that a recording that nobody reads costs little.
  std::vector<int64_t> words;
  for (const profiler::Record& r : recording.records) {
    words.insert(words.end(),
                 {static_cast<int64_t>(r.kind), r.device.is_cpu() ? -1 : r.device.index, r.thread,
                  r.name, r.arguments, r.line, r.module, r.start, r.end, r.flops, r.bytes,
                  r.device_start, r.device_end, static_cast<int64_t>(r.stream)});
  }
  const Object records = Own(PyBytes_FromStringAndSize(
      reinterpret_cast<const char*>(words.data()), std::ssize(std::as_bytes(std::span(words)))));
  return Tuple({records.get(), texts.get(), Own(ToPython(recording.dropped)).get()}).Leak();
}

constexpr Binding kBindings[] = {
    {kPrivate,
     "_profiler_start(bool shapes, bool memory, bool work, bool lines, bool modules, bool devices, "
     "int most_records) -> None",
     "Starts recording.",
     [](const Arguments& a) {
       profiler::Start({a.Get<bool>(0), a.Get<bool>(1), a.Get<bool>(2), a.Get<bool>(3),
                        a.Get<bool>(4), a.Get<bool>(5), a.Get<int64_t>(6)});
       return None();
     }},
    {kPrivate, "_profiler_stop() -> tuple",
     "The records as rows of 64-bit integers, their texts, and how many were dropped.",
     StopRecording},
    {kPrivate, "_profiler_now() -> int", "The profiler's clock, or 0 while it is off.",
     [](const Arguments&) { return ToPython(profiler::IsOn() ? profiler::Now() : 0); }},
    {kPrivate, "_profiler_add_range(str name, int start) -> None",
     "Records the time since `start`.",
     [](const Arguments& a) {
       profiler::AddRange(profiler::Kind::kUser, a.Get<std::string_view>(0), a.Get<int64_t>(1));
       return None();
     }},
};

}  // namespace

void DefineProfiler(PyObject* module) { Define(module, kBindings); }

}  // namespace oneflow::python
