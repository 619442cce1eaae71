#pragma once

#include "oneflow/distributed/mailbox.h"
#include "oneflow/distributed/process_group.h"

namespace oneflow::distributed {

// All the connections and threads that this process has while it is in a job of several.
class Session {
 public:
  Session(std::shared_ptr<Membership> membership, Seconds timeout);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  Membership& membership() const { return *membership_; }
  Mailbox& mailbox() { return mailbox_; }
  ProcessGroup& Connections(const Group& group);

  Seconds TimeoutOf(const Group& group) const { return group.timeout.value_or(timeout_); }
  void set_timeout(Seconds timeout) { timeout_ = timeout; }

  // Waits for what has been started and sent, and tells the others that nothing more will be.
  void Finish();

 private:
  // The members after it need ticks to end their threads, and those before it must get none.
  struct Ticking {
    ~Ticking() { membership.Listen({}); }
    Membership& membership;
  };

  std::shared_ptr<Membership> membership_;
  std::atomic<Seconds> timeout_;
  Links links_{*membership_};
  Ticking ticking_{*membership_};
  DeviceWatch watch_{*membership_};
  Mailbox mailbox_{links_, watch_};
  ProcessGroup::Shared shared_{links_, watch_};
  std::map<const Group*, ProcessGroup> groups_;
};

}  // namespace oneflow::distributed
