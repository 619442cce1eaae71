#pragma once

#include <atomic>
#include <vector>

#include "oneflow/distributed/job_place.h"
#include "oneflow/distributed/store_client.h"

namespace oneflow::distributed {

// What this rank knows of the others: who has joined, who has finished, and whether the job has
// failed. The store passes the news on, and itself reports a rank whose connection ends.
class Membership {
 public:
  // Called on the thread that reads the news. They must not wait for other ranks.
  struct Listener {
    std::function<void(int64_t from, const std::string& text)> letter;
    std::function<void()> tick;  // Once a tick, and when the job fails.
  };

  Membership(const JobPlace& place, const Rendezvous& rendezvous, Seconds timeout);
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership();

  // News is read from the first call on.
  void Listen(Listener listener);

  const JobPlace& place() const { return place_; }
  // Where the others can reach this machine.
  const std::string& address() const { return address_; }

  // The letter waits for a rank that has yet to join.
  void Tell(int64_t rank, const std::string& text);
  void AwaitJoins(Seconds timeout);

  // Fails the job on every rank, unless it has failed already. `what` follows "rank 3 ".
  void Fail(const std::string& what);
  // The same, and raises here.
  [[noreturn]] void FailAndRaise(const std::string& what);
  // Ends all waits of this rank alone.
  void Close(const std::string& reason);
  // Whether it has failed or been closed, and whether it has failed.
  bool is_over() const { return over_; }
  bool has_failed() const { return failed_; }
  // Raises if it has, and says that `what` cannot go on.
  void RequireIntact(std::string_view what);

  // Says that this rank will start nothing more.
  void Finish();
  bool HasFinished(int64_t rank);
  // Whether it finished so long ago that what it sent before must have come.
  bool HasEnded(int64_t rank);
  // Until the store has had this rank's last words, or for a moment.
  void Flush();
  // For the rank that runs the store: until no other needs it.
  void AwaitOthers();

 private:
  struct Peer {
    bool joined = false;
    std::optional<Deadline> finished;
  };

  void Enrol();
  void Break(const std::string& reason);
  void Announce(const std::string& key, std::string_view verb, std::string text = {});
  void ReadNews();
  void Hear(const std::string& line);

  JobPlace place_;
  Seconds timeout_;
  StoreClient store_;
  std::string address_;
  std::string prefix_;  // Of this job's keys.

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Peer> peers_;
  std::string failure_;
  std::atomic<bool> over_ = false;
  std::atomic<bool> failed_ = false;
  int64_t unanswered_ = 0;
  std::atomic<bool> store_is_lost_ = false;
  std::atomic<bool> finished_ = false;
  bool stopping_ = false;

  std::mutex listening_;
  Listener listener_;
  std::thread reader_;
};

}  // namespace oneflow::distributed
