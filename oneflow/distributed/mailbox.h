#pragma once

#include <list>
#include <map>
#include <tuple>

#include "oneflow/distributed/collective_call.h"
#include "oneflow/distributed/device_watch.h"
#include "oneflow/distributed/links.h"
#include "oneflow/distributed/signature.h"

namespace oneflow::distributed {

// Messages between two ranks. A small one on the CPU goes at once, and waits at the receiver. Any
// other is only offered, and moves when the receiver pulls it. So a send never waits for its
// receive, and NCCL is given only work that both ends are about to queue.
class Mailbox {
 public:
  // Dense memory that a message leaves or fills, once the current stream has reached this point.
  struct Parcel {
    TensorArg arg;
    Ref<Buffer> memory;
    Seconds timeout;
  };

  Mailbox(Links& links, DeviceWatch& watch);
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  // The job must have been closed.
  ~Mailbox();

  std::shared_ptr<Work> Send(const Route& route, Parcel parcel);
  std::shared_ptr<Work> Receive(const Route& route, Parcel parcel);
  // Makes sure that a receive will not touch its memory again.
  void Abandon(const std::shared_ptr<Work>& receive);

  // Ends what has waited too long, or for a rank that is gone.
  void Expire();
  // Until every send has been offered, and until each has been taken.
  void AwaitOffers();
  void AwaitDeliveries();

 private:
  struct Envelope {
    enum Kind : uint8_t { kData, kOffer, kPull, kDecline };

    Kind kind;
    Device device;
    uint64_t group_key;
    int64_t tag;
    uint64_t serial;
    Signature signature;
    size_t bytes;  // Of the payload: data, or with a pull an invitation.
    std::array<std::byte, kLargestInline> payload;
  };

  // A send or a receive that waits for the other.
  struct Posted {
    std::string Describe(bool sends) const;

    Route route;
    Parcel parcel;
    Signature signature;
    Deadline deadline;
    std::shared_ptr<Event> ready;
    std::shared_ptr<Work> work;
  };

  struct Arrival {
    int64_t source;
    Envelope envelope;
  };

  struct Peer {
    Lane outgoing;
    Lane incoming;
  };

  static Posted Post(const Route& route, Parcel parcel);
  static bool Matches(const Posted& receive, const Arrival& arrival);
  void Serve();
  void Dispatch(const Arrival& arrival);
  void Mail(int64_t rank, Envelope envelope, std::span<const std::byte> payload,
            const Purpose& purpose);
  // Both need the lock.
  void Accept(Posted receive, const Arrival& arrival);
  void Deliver(Posted send, const Envelope& answer);
  Work::Outcome Pull(const Posted& receive, const Arrival& offer);
  Work::Outcome Move(const Posted& posted, bool sends, int64_t peer, const Envelope& theirs,
                     const std::string& invitation);

  Links& links_;
  Membership& membership_;
  DeviceWatch& watch_;

  std::mutex mutex_;
  uint64_t last_serial_ = 0;
  std::map<uint64_t, Posted> offers_;
  std::list<Posted> receives_;
  std::list<Arrival> arrivals_;
  // By direction, peer, this rank's GPU and the peer's.
  std::map<std::tuple<bool, int64_t, int, int>, DeviceCommunicator*> communicators_;
  std::vector<Peer> peers_;
  Lane discarding_;
  std::thread inbox_;
};

}  // namespace oneflow::distributed
