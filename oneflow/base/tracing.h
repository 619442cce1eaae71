#pragma once

#include <cstdint>
#include <string_view>

namespace oneflow {

// Tells one trace from all others. 0: none.
using TraceId = uint32_t;

// The trace to which this thread's ops are appended, instead of being run.
TraceId ActiveTrace();
void SetActiveTrace(TraceId trace);
inline bool Tracing() { return ActiveTrace() != 0; }

// Raises a tracing error that names the user's line.
[[noreturn]] void FailTracing(std::string_view message);

}  // namespace oneflow
