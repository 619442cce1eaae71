#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>

// The emulated device, as its tests and the stand-ins of libraries see it.
namespace oneflow::emulator {

// Which queued work runs when something waits.
enum class Schedule : uint8_t {
  kLatest,  // Only what is waited for.
  kNewest,  // Of all that could run, what was queued last.
  kRandom,  // Any of it, and some of it before anything waits.
};

// Each is read once from the variable ONEFLOW_EMULATOR_<NAME>.
struct Options {
  bool reverse = false;                   // ORDER: forward or reverse, of blocks and threads.
  Schedule schedule = Schedule::kLatest;  // SCHEDULE: latest, newest or random.
  uint64_t seed = 0;                      // SEED, of the random schedule.
  size_t memory_bytes = size_t{4} << 30;  // MEMORY_MIB, of each device.
  int devices = 2;                        // DEVICES: 0, 1 or 2.
  bool stub = false;  // STUB: 1 drops all work, for timing the host. Reads give 0.
};
Options& TheOptions();

struct Counters {
  std::atomic<int64_t> launches;
  std::atomic<int64_t> library_calls;
  std::atomic<int64_t> copies;  // And fills.
  std::atomic<int64_t> syncs;
  std::atomic<int64_t> graph_launches;
  std::atomic<int64_t> mallocs;
};
Counters& TheCounters();

// Sets this thread's last error, and the text that cudaGetErrorString gives for it.
cudaError_t Refuse(cudaError_t status, const std::string& why);

// Queues a library's work, which may use the memory of the stream's device. The next wait reports
// what it throws.
cudaError_t QueueLibraryCall(cudaStream_t stream, std::function<void()> work);

// Whether one live allocation of the current device holds all of the range.
bool IsOnCurrentDevice(const void* address, size_t bytes);

}  // namespace oneflow::emulator
