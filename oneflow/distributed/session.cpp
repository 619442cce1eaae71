#include "oneflow/distributed/session.h"

namespace oneflow::distributed {

Session::Session(std::shared_ptr<Membership> membership, Seconds timeout)
    : membership_(std::move(membership)), timeout_(timeout) {
  membership_->Listen({
      .letter = [this](int64_t from, const std::string& text) { links_.HearLetter(from, text); },
      .tick =
          [this] {
            links_.WakeWaiters();
            mailbox_.Expire();
          },
  });
}

Session::~Session() {
  membership_->Close("this rank has left it");
  membership_->Listen({.tick = [&links = links_] { links.WakeWaiters(); }});
  links_.WakeWaiters();
}

ProcessGroup& Session::Connections(const Group& group) {
  const std::lock_guard lock(shared_.mutex);
  return groups_.try_emplace(&group, shared_, group).first->second;
}

void Session::Finish() {
  std::vector<ProcessGroup*> groups;
  {
    const std::lock_guard lock(shared_.mutex);
    for (auto& [group, connections] : groups_) groups.push_back(&connections);
  }
  for (ProcessGroup* group : groups) group->Drain();
  mailbox_.AwaitOffers();
  membership_->Finish();
  mailbox_.AwaitDeliveries();
  watch_.Drain();
}

}  // namespace oneflow::distributed
