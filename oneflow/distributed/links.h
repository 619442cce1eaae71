#pragma once

#include <span>

#include "oneflow/distributed/membership.h"

namespace oneflow::distributed {

class Neighbours;

// A message that is sent or received. Two meet if their slots are the same, in order. The
// receiver's memory must be large enough, or Gloo ends the process.
struct Transfer {
  enum Direction : uint8_t { kSend, kReceive };

  Direction direction;
  int64_t peer;
  uint64_t slot;
  std::span<std::byte> data;
};

// What a wait is part of.
struct Purpose {
  std::string_view what;
  Seconds timeout;
  // Whether the peers have yet to make their call, which those that have ended never will.
  bool opens = false;
};

// Gloo's connections to the other ranks. Each is made when either end first needs it, and all
// groups share it. Any thread may call. See Note [Waiting for ranks].
class Links {
 public:
  explicit Links(Membership& membership);
  Links(const Links&) = delete;
  Links& operator=(const Links&) = delete;
  ~Links();

  Membership& membership() const { return membership_; }

  // Runs them all at once. Transfers cannot be taken back, so if this raises the job has failed.
  // Those with `neighbours` bypass Gloo.
  void Run(std::span<const Transfer> transfers, const Purpose& purpose,
           Neighbours* neighbours = nullptr);
  // Waits for as long as the job is intact, and returns the sender.
  int64_t ReceiveFromAny(uint64_t slot, std::span<std::byte> data);

  // For the membership's listener.
  void HearLetter(int64_t from, const std::string& text);
  void WakeWaiters();

 private:
  struct State;
  class Pending;

  void Connect(std::span<const Transfer> transfers, const Purpose& purpose,
               const Deadline& deadline);
  void RequirePresent(int64_t peer, const Purpose& purpose);
  [[noreturn]] void FailLost(int64_t peer, const Purpose& purpose);
  [[noreturn]] void FailLate(Dims missing, std::span<Pending> pending, const Purpose& purpose,
                             const Deadline& deadline);
  void CloseAll();

  Membership& membership_;
  std::unique_ptr<State> state_;
};

}  // namespace oneflow::distributed
