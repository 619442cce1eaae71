#include <emulator.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace oneflow::emulator {
namespace {

// A misspelt setting would make a run check less than it claims.
[[noreturn]] void Reject(const char* name) {
  std::fprintf(stderr, "emulator: %s has a value that it cannot take\n", name);
  std::_Exit(2);
}

uint64_t Number(const char* name, uint64_t fallback) {
  const char* text = std::getenv(name);
  if (!text) return fallback;
  char* end = nullptr;
  const uint64_t value = std::strtoull(text, &end, 10);
  if (end == text || *end != 0 || *text == '-') Reject(name);
  return value;
}

int Choice(const char* name, std::initializer_list<std::string_view> words) {
  const char* text = std::getenv(name);
  for (int index = 0; const std::string_view word : words) {
    if (!text || word == text) return index;
    ++index;
  }
  Reject(name);
}

constinit Counters counters{};

}  // namespace

Options& TheOptions() {
  static Options options{
      .reverse = Choice("ONEFLOW_EMULATOR_ORDER", {"forward", "reverse"}) == 1,
      .schedule = static_cast<Schedule>(
          Choice("ONEFLOW_EMULATOR_SCHEDULE", {"latest", "newest", "random"})),
      .seed = Number("ONEFLOW_EMULATOR_SEED", 0),
      .memory_bytes = Number("ONEFLOW_EMULATOR_MEMORY_MIB", Options().memory_bytes >> 20) << 20,
      .devices = 2 - Choice("ONEFLOW_EMULATOR_DEVICES", {"2", "1", "0"}),
      .stub = Choice("ONEFLOW_EMULATOR_STUB", {"0", "1"}) == 1};
  return options;
}

Counters& TheCounters() { return counters; }

// For ctypes. Each counts calls since the process began, captured ones too.
#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
int64_t oneflow_emulator_launches() { return counters.launches; }
int64_t oneflow_emulator_library_calls() { return counters.library_calls; }
int64_t oneflow_emulator_copies() { return counters.copies; }
int64_t oneflow_emulator_syncs() { return counters.syncs; }
int64_t oneflow_emulator_graph_launches() { return counters.graph_launches; }
int64_t oneflow_emulator_mallocs() { return counters.mallocs; }
}
// NOLINTEND(readability-identifier-naming)
#pragma GCC visibility pop

}  // namespace oneflow::emulator
