#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "oneflow/device/stream.h"

// What oneflow.profiler records: intervals and allocations, of all threads. Python works out how
// they nest. Callers ask IsOn() first, which is all that they pay while it is off.
namespace oneflow::profiler {

extern std::atomic<bool> is_on;
inline bool IsOn() { return is_on.load(std::memory_order_relaxed); }

struct Options {
  bool shapes = false;
  bool memory = false;
  bool work = false;  // Floating-point operations, and bytes read and written.
  bool lines = false;
  bool modules = false;
  bool devices = false;  // Time kernels on their accelerator too.
  int64_t most_records = 0;
};

// oneflow/profiler/_events.py names them in this order.
enum class Kind : uint8_t { kKernel, kBackward, kGraph, kCommunication, kUser, kMemory };

// Texts are indices into Recording::texts, and times are nanoseconds of Now().
struct Record {
  Kind kind{};
  Device device;
  int32_t thread = 0;
  int32_t name = 0;
  int32_t arguments = 0;
  int32_t line = 0;
  int32_t module = 0;
  int64_t start = 0;
  int64_t end = 0;
  int64_t flops = 0;
  int64_t bytes = 0;  // For kMemory, those allocated, or less those freed.
  int64_t device_start = 0;
  int64_t device_end = 0;
  uintptr_t stream = 0;
};

struct Recording {
  std::vector<Record> records;
  std::vector<std::string> texts;
  int64_t dropped = 0;
};

// Raises if it is on already.
void Start(const Options& options);
// Waits for the accelerators' kernels that were timed.
Recording Stop();
Options CurrentOptions();

int64_t Now();
// Records the time since `start`, unless the recording began later.
void AddRange(Kind kind, std::string_view name, int64_t start);
// The same memory, with its allocation and its release recorded if that was asked for.
Ref<Buffer> Counted(Ref<Buffer> buffer, Device device, int64_t bytes);

// Records its own lifetime, or the time until End.
class Span {
 public:
  struct Details {
    std::string arguments;  // JSON.
    std::string line;
    std::string module;
    int64_t flops = 0;
    int64_t bytes = 0;
  };

  Span(Kind kind, std::string name) : kind_(kind), name_(std::move(name)) {}
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;
  ~Span();

  // The work that is queued on `stream` from now until End belongs to the span.
  void Follow(Stream& stream);
  void End();

  Details details;

 private:
  Kind kind_;
  std::string name_;
  Stream* stream_ = nullptr;
  std::unique_ptr<Event> before_;
  std::unique_ptr<Event> after_;
  int64_t start_ = Now();
  int64_t end_ = 0;
};

}  // namespace oneflow::profiler
