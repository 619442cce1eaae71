#include "oneflow/base/tracing.h"

#include "oneflow/base/error.h"
#include "oneflow/base/host.h"

namespace oneflow {
namespace {

constinit thread_local TraceId active_trace = 0;

}  // namespace

TraceId ActiveTrace() { return active_trace; }
void SetActiveTrace(TraceId trace) { active_trace = trace; }

void FailTracing(std::string_view message) {
  const std::string line = Host().user_line();
  Fail<ErrorKind::kTracing>(message, line.empty() ? "" : "\n  at ", line);
}

}  // namespace oneflow
