#pragma once

#include "oneflow/distributed/collective_call.h"
#include "oneflow/distributed/device_watch.h"
#include "oneflow/distributed/gloo_communicator.h"

namespace oneflow::distributed {

// A group's connections. Its collectives run one at a time, in the order of the calls. The members
// first compare each over Gloo, so NCCL is given only work that all of them are about to queue.
class ProcessGroup {
 public:
  // What the groups of a job share.
  struct Shared {
    Links& links;
    DeviceWatch& watch;
    std::mutex mutex;
    // All groups use one stream of a GPU, and so queue their work in the order of the calls.
    std::shared_ptr<Work> last_on_device;
  };

  ProcessGroup(Shared& shared, const Group& group);

  // The arguments are dense, and the same memory or apart. On a GPU, the collective follows the
  // work that `stream` has, and the work that it gets after Run or Work::Wait follows that.
  void Run(const Collective& collective, Stream& stream, const TensorArg& in, const TensorArg& out,
           bool in_line);
  std::shared_ptr<Work> Start(const Collective& collective, Stream& stream, const TensorArg& in,
                              const TensorArg& out, std::array<Ref<Buffer>, 2> memory);
  void Drain() { lane_.Drain(); }

 private:
  struct Turn {
    void Await() const;

    std::shared_ptr<Work> work = std::make_shared<Work>();
    std::array<std::shared_ptr<Work>, 2> earlier;
  };

  Turn TakeTurn(Device device);
  Work::Outcome Execute(const Collective& collective, Stream& stream, const TensorArg& in,
                        const TensorArg& out);
  void ExecuteThroughHost(const Collective& collective, Stream& stream, const TensorArg& in,
                          const TensorArg& out);
  DeviceCommunicator& Connect(Device device, Seconds timeout);
  void Move(Communicator& communicator, const Collective& collective, Stream& stream,
            const TensorArg& in, const TensorArg& out) const;
  Signature Sign(const Collective& collective, const TensorArg& in) const;

  Shared& shared_;
  const Group& group_;
  int64_t member_;
  GlooCommunicator gloo_;
  std::vector<std::pair<Device, DeviceCommunicator*>> on_devices_;
  std::shared_ptr<Work> last_;
  Lane lane_;
};

}  // namespace oneflow::distributed
