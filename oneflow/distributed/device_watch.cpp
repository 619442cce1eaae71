#include "oneflow/distributed/device_watch.h"

#include "oneflow/base/host.h"

namespace oneflow::distributed {
namespace {

template <class Body>
auto FailingTheJob(Membership& membership, std::string_view what, const Body& body) {
  try {
    return body();
  } catch (const DistError&) {
    throw;
  } catch (const Error& error) {
    membership.FailAndRaise(Join({"failed in ", what, ": ", std::string_view(error.what())}));
  } catch (...) {
    membership.Fail(Join({"was interrupted in ", what}));
    throw;
  }
}

}  // namespace

std::string DeviceWatch::Invite(Device device) {
  return FailingTheJob(membership_, "connecting NCCL",
                       [&] { return AcceleratorFor(device.type).NewInvitation(device); });
}

DeviceCommunicator& DeviceWatch::Connect(Device device, const std::string& invitation,
                                         const Dims& ranks, int64_t member, Seconds timeout) {
  const auto keep_waiting = [this, ranks, timeout](Seconds waited) {
    Host().check_signals();
    membership_.RequireIntact("NCCL");
    if (waited >= timeout)
      membership_.FailAndRaise(DescribeTimeout(Deadline(timeout), ranks, "connecting NCCL"));
  };
  auto communicator = FailingTheJob(membership_, "connecting NCCL", [&] {
    return AcceleratorFor(device.type)
        .NewCommunicator(device, invitation, ranks.ssize(), member, keep_waiting);
  });
  const std::lock_guard lock(mutex_);
  return *communicators_.emplace_back(std::move(communicator));
}

Work::Outcome DeviceWatch::Queue(DeviceCommunicator& communicator, Stream& stream,
                                 std::string_view what, const Dims& peers, Seconds timeout,
                                 FunctionRef<void()> use) {
  const std::shared_ptr<Event> end = FailingTheJob(membership_, what, [&] {
    const StreamThreadScope scope(stream);
    use();
    return stream.RecordEvent();
  });
  // NOLINTNEXTLINE(bugprone-exception-escape): moving the lambda copies a shape, and may throw.
  lane_.Submit([this, &communicator, end, what = std::string(what), peers, timeout] {
    const Deadline deadline(timeout);
    const auto give_up = [&] {
      membership_.RequireIntact(what);
      const std::string failure = communicator.Failure();
      Require(failure.empty(), failure);
      if (deadline.has_passed()) membership_.FailAndRaise(DescribeTimeout(deadline, peers, what));
      return false;
    };
    try {
      FailingTheJob(membership_, what, [&] { Poll([&] { return end->IsDone(); }, give_up); });
    } catch (const std::exception& error) {
      AbortAll(error.what());
    }
  });
  return {.event = end, .device = stream.device()};
}

void DeviceWatch::AbortAll(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  for (const auto& communicator : communicators_) communicator->Abort(reason);
}

}  // namespace oneflow::distributed
