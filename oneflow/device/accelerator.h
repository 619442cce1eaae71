#pragma once

#include <chrono>
#include <string>

#include "oneflow/base/function_ref.h"
#include "oneflow/device/backend.h"
#include "oneflow/device/communicator.h"

namespace oneflow {

// Work that was captured once and can be queued again at little cost, on the same addresses.
class Replay {
 public:
  virtual ~Replay() = default;
  virtual void Queue(Stream& stream) = 0;
};

struct DeviceProperties {
  std::string name;
  int64_t major = 0;
  int64_t minor = 0;
  int64_t total_memory = 0;
  int64_t free_memory = 0;
  int64_t multiprocessors = 0;
};

// The streams that every device has.
enum class StreamRole : uint8_t { kCompute, kCopy, kCommunication };

// A back end whose devices run beside the host. Its streams live as long as the process.
class Accelerator : public Backend {
 public:
  Accelerator* accelerator() final { return this; }

  // 0 if none can be used, and `why_not` then says why. It never raises, nor starts a device.
  virtual int DeviceCount(std::string& why_not) = 0;
  // Whether this process has used a device.
  virtual bool IsInitialized() const = 0;
  virtual DeviceProperties Properties(Device device) = 0;

  // Each thread has a current device, and on each device a current stream, at first for kCompute.
  virtual void SetCurrentDevice(Device device) = 0;
  virtual void SetCurrentStream(Stream& stream) = 0;
  virtual Stream& StreamFor(Device device, StreamRole role) = 0;
  // The next of a fixed pool.
  virtual Stream& PooledStream(Device device, bool urgent) = 0;
  virtual void Synchronize(Device device) = 0;

  // Releases the unused memory of every device in use, and pinned memory.
  virtual void EmptyCaches() = 0;

  // Host memory that devices copy from and to without the host's help.
  virtual Allocator& PinnedAllocator() = 0;

  // Runs nothing: captures what `queue` puts on the stream that it is given. That must neither wait
  // for the device nor read host memory.
  virtual std::unique_ptr<Replay> Capture(Device device, FunctionRef<void(Stream&)> queue) = 0;

  // One member of a group makes an invitation, and all pass it to NewCommunicator.
  static constexpr size_t kInvitationBytes = 128;
  virtual std::string NewInvitation(Device device) = 0;
  // Is called while the communicator waits for its peers, with the time so far, and may raise.
  using KeepWaiting = std::function<void(std::chrono::duration<double>)>;
  virtual std::unique_ptr<DeviceCommunicator> NewCommunicator(Device device,
                                                              const std::string& invitation,
                                                              int64_t size, int64_t member,
                                                              KeepWaiting keep_waiting) = 0;
};

// Raises if this build has none for the type.
Accelerator& AcceleratorFor(DeviceType type);

// The default generator of an accelerator's device. Seeding them all needs no back end.
Generator& AcceleratorGenerator(Device device);
void SeedAcceleratorGenerators(uint64_t seed);

// Makes a stream the current one of its device for a while. Null changes nothing.
class CurrentStreamScope {
 public:
  explicit CurrentStreamScope(Stream* stream);
  CurrentStreamScope(const CurrentStreamScope&) = delete;
  CurrentStreamScope& operator=(const CurrentStreamScope&) = delete;
  ~CurrentStreamScope();

 private:
  Stream* previous_ = nullptr;
};

// How accelerators trade exactness and start-up time for speed. Guarded by nothing: a kernel that
// runs meanwhile sees the old value or the new.
struct AcceleratorSettings {
  std::atomic<bool> matmul_tf32{false};
  std::atomic<bool> convolution_tf32{true};
  std::atomic<bool> reduced_precision_sums{true};  // In half-precision matrix products.
  std::atomic<bool> deterministic{false};
  std::atomic<bool> time_algorithms{false};  // Instead of trusting the library's heuristic.
  std::atomic<bool> fuse_norm_add_relu{true};
  std::atomic<bool> replay_graphs{true};
  // Less a multiple of the number of devices, the current one of a thread that has chosen none.
  std::atomic<int64_t> default_device{0};
};
AcceleratorSettings& Settings();

}  // namespace oneflow
