#pragma once

#include "oneflow/distributed/links.h"

// Note [Neighbours]: members of a group on one machine exchange its messages through shared memory.
// Each has an inbox with a ring of bytes for every other. An inbox is a file without a name, which
// the others open through /proc, so it needs no room in /dev/shm and goes with its last user,
// however that ends. Any pair that cannot map each other's inboxes stays with Gloo.
namespace oneflow::distributed {

// For one thread at a time.
class Neighbours {
 public:
  // All members construct it together, over Gloo on `slot`.
  Neighbours(Links& links, const Dims& ranks, size_t member, uint64_t slot, const Purpose& purpose);
  Neighbours(const Neighbours&) = delete;
  Neighbours& operator=(const Neighbours&) = delete;
  ~Neighbours();

  bool Has(int64_t rank) const;

  // Runs at most one transfer each way with each neighbour. Messages meet in order, whatever their
  // slots. Once a tick it asks `give_up`, which may raise, about the ranks that it is waiting for.
  // Returns those, or none if it is done.
  Dims Run(std::span<const Transfer> transfers, FunctionRef<bool(const Dims&)> give_up);

 private:
  class Inbox;
  class Move;
  struct Peer {
    int64_t rank;
    size_t member;
    std::unique_ptr<Inbox> inbox;
  };

  Membership& membership_;
  size_t member_;
  std::unique_ptr<Inbox> inbox_;
  std::vector<Peer> peers_;
  Clock::duration spin_{};
};

}  // namespace oneflow::distributed
