#pragma once

#include "oneflow/device/communicator.h"
#include "oneflow/distributed/neighbours.h"
#include "oneflow/distributed/signature.h"

namespace oneflow::distributed {

// Collectives on host memory, which are done when the call returns. Each member deals with each
// other directly, which moves as many bytes as a ring, in fewer steps. Gloo's own algorithms cannot
// be interrupted, name no missing rank, and lack bfloat16. Within a machine the same messages take
// a shorter way: see Note [Neighbours].
class GlooCommunicator final : public Communicator {
 public:
  // It uses this slot and the next.
  GlooCommunicator(Links& links, Dims ranks, int64_t member, uint64_t slot);

  // Must come before each collective, whose first messages then carry the signature. If the
  // members' differ, all raise, no data has moved, and they can go on.
  void Begin(const Signature& signature, Seconds timeout);
  // Only compares the signatures, and the sizes of any parts, for data that goes another way.
  void Agree(std::span<const Bytes> sends, std::span<const Bytes> receives);

  void Exchange(Stream& stream, std::span<const Bytes> sends,
                std::span<const Bytes> receives) override;
  void Broadcast(Stream& stream, Bytes data, int64_t root) override;
  void AllGather(Stream& stream, std::span<const Bytes> parts) override;
  void AllReduce(Stream& stream, Bytes from, std::byte* to, DType dtype, ReduceOp op) override;
  void ReduceScatter(Stream& stream, std::span<const Bytes> parts, std::byte* to, DType dtype,
                     ReduceOp op) override;

 private:
  using Parts = std::vector<Bytes>;

  struct Header {
    Signature signature;
    size_t bytes;  // Of the first part for the member that gets this.
    std::array<std::byte, kLargestInline> payload;
  };

  void Greet(std::span<const Bytes> sends, std::span<const Bytes> receives, bool carries);
  [[noreturn]] void FailToAgree() const;
  // Reduces what the members send to this one, and its own entry of `sends`.
  void Reduce(Stream& stream, std::span<const Bytes> sends, std::byte* to, DType dtype,
              ReduceOp op);
  // Even parts, of whole elements.
  Parts Split(Bytes data, size_t element) const;

  Links& links_;
  Dims ranks_;
  size_t member_;
  uint64_t slot_;
  std::unique_ptr<Neighbours> neighbours_;  // From the first collective on.
  std::vector<Header> sent_;
  std::vector<Header> received_;

  int64_t calls_ = 0;
  Signature signature_;
  Seconds timeout_{};
  bool greeted_ = true;
};

}  // namespace oneflow::distributed
