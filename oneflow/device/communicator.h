#pragma once

#include <span>
#include <string>

#include "oneflow/base/dtype.h"
#include "oneflow/base/shape.h"
#include "oneflow/device/stream.h"

namespace oneflow {

enum class ReduceOp : uint8_t { kSum, kProduct, kMin, kMax, kAverage, kBitAnd, kBitOr, kBitXor };

// Moves dense memory between the members of a group, one process each. All members make the same
// calls in the same order, one at a time. A list has an entry for each member, which may be empty.
class Communicator {
 public:
  using Bytes = std::span<std::byte>;

  virtual ~Communicator() = default;

  // This member's own entries are ignored.
  virtual void Exchange(Stream& stream, std::span<const Bytes> sends,
                        std::span<const Bytes> receives) = 0;
  virtual void Broadcast(Stream& stream, Bytes data, int64_t root) = 0;
  // The parts follow one another in memory, and this member's is filled already.
  virtual void AllGather(Stream& stream, std::span<const Bytes> parts) = 0;
  // `to` may be `from`. All members get the same bits.
  virtual void AllReduce(Stream& stream, Bytes from, std::byte* to, DType dtype, ReduceOp op) = 0;
  // The parts follow one another in memory. `to` may be this member's.
  virtual void ReduceScatter(Stream& stream, std::span<const Bytes> parts, std::byte* to,
                             DType dtype, ReduceOp op) = 0;
};

// One whose calls only queue work. It reduces neither bool nor int16, and has no bitwise ops.
class DeviceCommunicator : public Communicator {
 public:
  // A stream that nothing else uses.
  virtual Stream& stream() = 0;

  // Any thread may call these two. Why queued work will never end; empty if nothing is known.
  virtual std::string Failure() = 0;
  // Ends the queued work. Its results are garbage, so the next wait for the device raises `reason`.
  virtual void Abort(const std::string& reason) = 0;
};

}  // namespace oneflow
