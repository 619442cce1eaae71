#pragma once

#include "oneflow/device/accelerator.h"
#include "oneflow/distributed/membership.h"

namespace oneflow::distributed {

// Makes this rank's device communicators, and holds the work that they have queued to its deadline.
// A GPU would wait for a dead peer for ever.
class DeviceWatch {
 public:
  explicit DeviceWatch(Membership& membership) : membership_(membership) {}

  // If any of these raises, the peers would wait in vain, so the job fails.
  std::string Invite(Device device);
  // It lives as long as this.
  DeviceCommunicator& Connect(Device device, const std::string& invitation, const Dims& ranks,
                              int64_t member, Seconds timeout);
  // Calls `use`, which queues work on `stream`, and returns the end of that.
  Work::Outcome Queue(DeviceCommunicator& communicator, Stream& stream, std::string_view what,
                      const Dims& peers, Seconds timeout, FunctionRef<void()> use);

  void Drain() { lane_.Drain(); }

 private:
  void AbortAll(const std::string& reason);

  Membership& membership_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<DeviceCommunicator>> communicators_;
  Lane lane_;
};

}  // namespace oneflow::distributed
