#include "oneflow/distributed/gloo_communicator.h"

#include <algorithm>

#include "oneflow/distributed/reduction.h"

namespace oneflow::distributed {
namespace {

// What a member reduces in one round, from all others together. It is then still in the cache.
constexpr size_t kRoundBytes = 1 << 20;
constexpr size_t kLeastPieceBytes = 1 << 17;

size_t PieceBytes(size_t members) {
  return std::max(kRoundBytes / (members - 1), kLeastPieceBytes) / 64 * 64;
}

Communicator::Bytes PieceOf(Communicator::Bytes data, size_t start, size_t length) {
  data = data.subspan(std::min(start, data.size()));
  return data.first(std::min(length, data.size()));
}

}  // namespace

GlooCommunicator::GlooCommunicator(Links& links, Dims ranks, int64_t member, uint64_t slot)
    : links_(links),
      ranks_(std::move(ranks)),
      member_(member),
      slot_(slot),
      sent_(ranks_.size()),
      received_(ranks_.size()) {}

void GlooCommunicator::Begin(const Signature& signature, Seconds timeout) {
  ++calls_;
  signature_ = signature;
  timeout_ = timeout;
  greeted_ = false;
}

void GlooCommunicator::Agree(std::span<const Bytes> sends, std::span<const Bytes> receives) {
  const Parts none(ranks_.size());
  Greet(sends.empty() ? none : sends, receives.empty() ? none : receives, false);
}

void GlooCommunicator::Greet(std::span<const Bytes> sends, std::span<const Bytes> receives,
                             bool carries) {
  const auto carried = [&](Bytes part) {
    return carries && part.size() <= kLargestInline ? part : Bytes();
  };
  const auto bytes_of = [](Header& header) {
    return std::as_writable_bytes(std::span(&header, 1));
  };
  greeted_ = true;
  const Purpose purpose{signature_.text(), timeout_, true};
  if (!neighbours_)
    neighbours_ = std::make_unique<Neighbours>(links_, ranks_, member_, slot_, purpose);
  std::vector<Transfer> transfers;
  for (size_t i = 0; i < ranks_.size(); ++i) {
    if (i != member_)
      transfers.push_back({Transfer::kReceive, ranks_[i], slot_, bytes_of(received_[i])});
  }
  for (size_t i = 0; i < ranks_.size(); ++i) {
    if (i == member_) continue;
    Header& header = sent_[i];
    header.signature = signature_;
    header.bytes = sends[i].size();
    std::ranges::copy(carried(sends[i]), header.payload.begin());
    const size_t length = offsetof(Header, payload) + carried(sends[i]).size();
    transfers.push_back({Transfer::kSend, ranks_[i], slot_, bytes_of(header).first(length)});
  }
  links_.Run(transfers, purpose, neighbours_.get());

  received_[member_].signature = signature_;
  if (std::ranges::count(received_, signature_, &Header::signature) != ranks_.ssize())
    FailToAgree();
  for (size_t i = 0; i < ranks_.size(); ++i) {
    if (i == member_) continue;
    // The other members know nothing of this, and have gone on.
    if (received_[i].bytes != receives[i].size()) {
      links_.membership().FailAndRaise(
          Join({"expects ", receives[i].size(), " bytes from rank ", ranks_[i], " in ",
                signature_.text(), ", but that rank sends it ", received_[i].bytes}));
    }
    std::copy_n(received_[i].payload.begin(), carried(receives[i]).size(), receives[i].begin());
  }
}

void GlooCommunicator::FailToAgree() const {
  std::string sides;
  for (size_t i = 0; i < ranks_.size(); ++i) {
    const Signature& side = received_[i].signature;
    Dims holders;
    for (size_t j = 0; j < ranks_.size(); ++j) {
      if (received_[j].signature == side) holders.push_back(ranks_[j]);
    }
    if (holders[0] == ranks_[i]) sides += Join({"\n  ", NameRanks(holders), ": ", side.text()});
  }
  FailDist("the ranks disagree on collective number ", calls_, " of their group:", sides);
}

void GlooCommunicator::Exchange(Stream& /*stream*/, std::span<const Bytes> sends,
                                std::span<const Bytes> receives) {
  const size_t moved = greeted_ ? 0 : kLargestInline;
  if (!greeted_) Greet(sends, receives, true);
  std::vector<Transfer> transfers;
  for (const Transfer::Direction direction : {Transfer::kReceive, Transfer::kSend}) {
    // Each member starts with its neighbour, so that they do not all send to one at once.
    for (size_t step = 1; step < ranks_.size(); ++step) {
      const size_t i = (member_ + step) % ranks_.size();
      const Bytes part = direction == Transfer::kSend ? sends[i] : receives[i];
      if (part.size() > moved) transfers.push_back({direction, ranks_[i], slot_ + 1, part});
    }
  }
  if (!transfers.empty()) links_.Run(transfers, {signature_.text(), timeout_}, neighbours_.get());
}

GlooCommunicator::Parts GlooCommunicator::Split(Bytes data, size_t element) const {
  const size_t length = CeilDiv(data.size() / element, ranks_.ssize()) * element;
  Parts parts;
  for (size_t i = 0; i < ranks_.size(); ++i) parts.push_back(PieceOf(data, i * length, length));
  return parts;
}

void GlooCommunicator::Broadcast(Stream& stream, Bytes data, int64_t root) {
  const Parts none(ranks_.size());
  const bool is_root = std::cmp_equal(root, member_);
  // The root sends much data only once, a part to each member, who passes it on.
  const bool relays = ranks_.size() > 2 && data.size() > kLeastPieceBytes;
  Parts parts = relays ? Split(data, 1) : Parts(ranks_.size(), data);
  Parts from_root = none;
  from_root[root] = parts[member_];
  Exchange(stream, is_root ? parts : none, from_root);
  if (!relays) return;
  Parts own(ranks_.size(), parts[member_]);
  own[root] = {};
  Exchange(stream, own, is_root ? none : parts);
}

void GlooCommunicator::AllGather(Stream& stream, std::span<const Bytes> parts) {
  Exchange(stream, Parts(ranks_.size(), parts[member_]), parts);
}

void GlooCommunicator::Reduce(Stream& stream, std::span<const Bytes> sends, std::byte* to,
                              DType dtype, ReduceOp op) {
  const size_t length = sends[member_].size();
  const Ref<Buffer> scratch = stream.allocator().Allocate(length * ranks_.size());
  Parts parts;
  for (size_t i = 0; i < ranks_.size(); ++i)
    parts.push_back(i == member_ ? sends[i] : Bytes(scratch->data() + i * length, length));
  Exchange(stream, sends, parts);
  Combine(parts, to, dtype, op);
}

void GlooCommunicator::ReduceScatter(Stream& stream, std::span<const Bytes> parts, std::byte* to,
                                     DType dtype, ReduceOp op) {
  const size_t piece = PieceBytes(ranks_.size());
  const size_t longest = std::ranges::max(parts, {}, &Bytes::size).size();
  for (size_t start = 0; start == 0 || start < longest; start += piece) {
    Parts pieces;
    for (const Bytes& part : parts) pieces.push_back(PieceOf(part, start, piece));
    Reduce(stream, pieces, to + std::min(start, parts[member_].size()), dtype, op);
  }
}

void GlooCommunicator::AllReduce(Stream& stream, Bytes from, std::byte* to, DType dtype,
                                 ReduceOp op) {
  // All combine the same numbers in the same order, and so get the same bits.
  if (from.size() <= kLargestInline)
    return Reduce(stream, Parts(ranks_.size(), from), to, dtype, op);
  const size_t round = PieceBytes(ranks_.size()) * ranks_.size();
  for (size_t start = 0; start < from.size(); start += round) {
    const Parts results = Split(PieceOf({to, from.size()}, start, round), SizeOf(dtype));
    Reduce(stream, Split(PieceOf(from, start, round), SizeOf(dtype)), results[member_].data(),
           dtype, op);
    AllGather(stream, results);
  }
}

}  // namespace oneflow::distributed
