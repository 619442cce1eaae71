#include "oneflow/distributed/mailbox.h"

#include <algorithm>

namespace oneflow::distributed {
namespace {

// A payload's slot is its serial number. Those of groups have the top bit.
constexpr uint64_t kEnvelopeSlot = 0;

std::exception_ptr ErrorOf(FunctionRef<void()> check) {
  try {
    check();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

[[noreturn]] void FailToAgree(int64_t sender, const Signature& sent, int64_t receiver,
                              const Signature& expected) {
  FailDist("the ranks disagree on a message:\n  rank ", sender, " sends ", sent.text(), "\n  rank ",
           receiver, " expects ", expected.text());
}

}  // namespace

std::string Mailbox::Posted::Describe(bool sends) const {
  return Join({sends ? "sending " : "receiving ", signature.text(),
               route.tag != 0 ? Join({" with tag ", route.tag}) : ""});
}

Mailbox::Mailbox(Links& links, DeviceWatch& watch)
    : links_(links),
      membership_(links.membership()),
      watch_(watch),
      peers_(membership_.place().world_size),
      inbox_([this] { Serve(); }) {}

// NOLINTNEXTLINE(bugprone-exception-escape): Expire hands its errors to those who wait.
Mailbox::~Mailbox() {
  inbox_.join();
  Expire();
}

Mailbox::Posted Mailbox::Post(const Route& route, Parcel parcel) {
  const TensorArg& arg = parcel.arg;
  const Signature signature("a tensor", arg.dtype, arg.device.type, &arg.shape);
  std::shared_ptr<Event> ready = CurrentStream(arg.device).RecordEvent();
  const Deadline deadline(parcel.timeout);
  return {route,    std::move(parcel), signature,
          deadline, std::move(ready),  std::make_shared<Work>()};
}

void Mailbox::Mail(int64_t rank, Envelope envelope, std::span<const std::byte> payload,
                   const Purpose& purpose) {
  envelope.bytes = payload.size();
  std::ranges::copy(payload, envelope.payload.begin());
  const auto bytes = std::as_writable_bytes(std::span(&envelope, 1));
  const Transfer transfer{Transfer::kSend, rank, kEnvelopeSlot,
                          bytes.first(offsetof(Envelope, payload) + payload.size())};
  links_.Run({&transfer, 1}, purpose);
}

std::shared_ptr<Work> Mailbox::Send(const Route& route, Parcel parcel) {
  const Posted send = Post(route, std::move(parcel));
  const TensorArg& arg = send.parcel.arg;
  const bool is_small = arg.device.is_cpu() && BytesOf(arg).size() <= kLargestInline;
  const uint64_t key = FindGroup(route.group).key;
  const std::lock_guard lock(mutex_);
  membership_.RequireIntact("sending");
  const uint64_t serial = ++last_serial_;
  if (!is_small) offers_.emplace(serial, send);
  // NOLINTNEXTLINE(bugprone-exception-escape): moving the lambda copies a shape, and may throw.
  peers_[route.peer].outgoing.Submit([=, this] {
    const TensorArg& sent = send.parcel.arg;
    const std::exception_ptr error = ErrorOf([&] {
      Mail(route.peer,
           {is_small ? Envelope::kData : Envelope::kOffer, sent.device, key, route.tag, serial,
            send.signature},
           is_small ? BytesOf(sent) : std::span<std::byte>(),
           {send.Describe(true), send.parcel.timeout, true});
    });
    if (is_small) send.work->Complete({error});
  });
  return send.work;
}

bool Mailbox::Matches(const Posted& receive, const Arrival& arrival) {
  const Route& route = receive.route;
  return (route.peer < 0 || route.peer == arrival.source) && route.tag == arrival.envelope.tag &&
         FindGroup(route.group).key == arrival.envelope.group_key;
}

std::shared_ptr<Work> Mailbox::Receive(const Route& route, Parcel parcel) {
  Posted receive = Post(route, std::move(parcel));
  std::shared_ptr<Work> work = receive.work;
  const std::lock_guard lock(mutex_);
  membership_.RequireIntact("receiving");
  const auto found =
      std::ranges::find_if(arrivals_, [&](const Arrival& each) { return Matches(receive, each); });
  if (found == arrivals_.end()) {
    receives_.push_back(std::move(receive));
  } else {
    Accept(std::move(receive), *found);
    arrivals_.erase(found);
  }
  return work;
}

void Mailbox::Abandon(const std::shared_ptr<Work>& receive) {
  std::list<Posted> unmatched;
  {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(receives_, receive, &Posted::work);
    if (found != receives_.end()) unmatched.splice(unmatched.end(), receives_, found);
  }
  if (!unmatched.empty() || receive->is_complete()) return;
  membership_.Fail("was interrupted in receiving a tensor");
  while (!receive->is_complete()) std::this_thread::sleep_for(kTick / 10);
}

void Mailbox::Serve() {
  try {
    for (Arrival arrival{};;) {
      arrival.source = links_.ReceiveFromAny(
          kEnvelopeSlot, std::as_writable_bytes(std::span(&arrival.envelope, 1)));
      Dispatch(arrival);
    }
  } catch (const std::exception& error) {
    membership_.Fail(Join({"failed to receive: ", std::string_view(error.what())}));
  }
}

void Mailbox::Dispatch(const Arrival& arrival) {
  const Envelope& envelope = arrival.envelope;
  Require(envelope.bytes <= kLargestInline, "a malformed message");
  const std::lock_guard lock(mutex_);
  if (envelope.kind == Envelope::kPull || envelope.kind == Envelope::kDecline) {
    if (auto offer = offers_.extract(envelope.serial)) Deliver(std::move(offer.mapped()), envelope);
    return;
  }
  const auto found =
      std::ranges::find_if(receives_, [&](const Posted& each) { return Matches(each, arrival); });
  if (found == receives_.end()) return arrivals_.push_back(arrival);
  Accept(std::move(*found), arrival);
  receives_.erase(found);
}

void Mailbox::Accept(Posted receive, const Arrival& arrival) {
  const Envelope& envelope = arrival.envelope;
  const bool is_here = envelope.kind == Envelope::kData && envelope.signature == receive.signature;
  if (is_here) {
    const std::span<std::byte> to = BytesOf(receive.parcel.arg);
    std::copy_n(envelope.payload.begin(), std::min(to.size(), envelope.bytes), to.begin());
    receive.work->Complete({.source = arrival.source});
    // Freeing memory may wait for the host's lock, which this thread must not.
    if (receive.parcel.memory) discarding_.Submit([receive = std::move(receive)] {});
    return;
  }
  peers_[arrival.source].incoming.Submit([this, receive = std::move(receive), arrival] {
    receive.work->CompleteWith([&] { return Pull(receive, arrival); });
  });
}

Work::Outcome Mailbox::Pull(const Posted& receive, const Arrival& offer) {
  const Envelope& theirs = offer.envelope;
  const Device device = receive.parcel.arg.device;
  const bool agree = theirs.signature == receive.signature;
  const auto is_connected = [&] {
    const std::lock_guard lock(mutex_);
    return communicators_.contains({false, offer.source, device.index, theirs.device.index});
  };
  const std::string invitation =
      agree && !device.is_cpu() && !is_connected() ? watch_.Invite(device) : "";
  if (theirs.kind == Envelope::kOffer) {
    Mail(offer.source,
         {agree ? Envelope::kPull : Envelope::kDecline, device, 0, 0, theirs.serial,
          receive.signature},
         std::as_bytes(std::span(invitation)), {receive.Describe(false), receive.parcel.timeout});
  }
  if (!agree)
    FailToAgree(offer.source, theirs.signature, membership_.place().rank, receive.signature);
  Work::Outcome outcome = Move(receive, false, offer.source, theirs, invitation);
  outcome.source = offer.source;
  return outcome;
}

void Mailbox::Deliver(Posted send, const Envelope& answer) {
  Lane& lane = peers_[send.route.peer].outgoing;
  lane.Submit([this, send = std::move(send), answer] {
    send.work->CompleteWith([&] {
      if (answer.kind == Envelope::kDecline)
        FailToAgree(membership_.place().rank, send.signature, send.route.peer, answer.signature);
      return Move(send, true, send.route.peer, answer,
                  {reinterpret_cast<const char*>(answer.payload.data()), answer.bytes});
    });
  });
}

// Each direction has a communicator and a stream of its own, so that neither waits for the other.
Work::Outcome Mailbox::Move(const Posted& posted, bool sends, int64_t peer, const Envelope& theirs,
                            const std::string& invitation) {
  const auto& [arg, memory, timeout] = posted.parcel;
  const std::string what = posted.Describe(sends);
  if (arg.device.is_cpu()) {
    const Transfer transfer{sends ? Transfer::kSend : Transfer::kReceive, peer, theirs.serial,
                            BytesOf(arg)};
    links_.Run({&transfer, 1}, {what, timeout});
    return {};
  }
  std::unique_lock lock(mutex_);
  DeviceCommunicator*& communicator =
      communicators_[{sends, peer, arg.device.index, theirs.device.index}];
  lock.unlock();
  const int64_t rank = membership_.place().rank;
  if (!communicator) {
    communicator =
        &watch_.Connect(arg.device, invitation, sends ? Dims{rank, peer} : Dims{peer, rank},
                        sends ? 0 : 1, timeout);
  }
  Stream& stream = communicator->stream();
  if (memory) memory->NoteUse(stream);
  const std::array<Communicator::Bytes, 2> parts{BytesOf(arg), BytesOf(arg)};
  const std::array<Communicator::Bytes, 2> none{};
  return watch_.Queue(*communicator, stream, what, {peer}, timeout, [&] {
    stream.WaitEvent(*posted.ready);
    communicator->Exchange(stream, sends ? parts : none, sends ? none : parts);
  });
}

void Mailbox::Expire() {
  const int64_t rank = membership_.place().rank;
  const auto check = [&](const Posted& posted, bool sends) {
    Dims peers = posted.route.peer < 0 ? Dims() : Dims{posted.route.peer};
    for (const int64_t member : peers.empty() ? FindGroup(posted.route.group).ranks : Dims()) {
      if (member != rank) peers.push_back(member);
    }
    const auto is_gone = [&](int64_t peer) {
      return sends ? membership_.HasFinished(peer) : membership_.HasEnded(peer);
    };
    const std::string what = posted.Describe(sends);
    membership_.RequireIntact(what);
    if (std::ranges::all_of(peers, is_gone))
      FailDist("rank ", rank, " needs ", NameRanks(peers), " for ", what, ", but it has ended");
    if (posted.deadline.has_passed())
      membership_.FailAndRaise(DescribeTimeout(posted.deadline, peers, what));
  };
  const auto ends = [&](Posted& posted, bool sends) {
    const std::exception_ptr error = ErrorOf([&] { check(posted, sends); });
    if (!error) return false;
    posted.work->Complete({error});
    discarding_.Submit([posted = std::move(posted)] {});
    return true;
  };
  const std::lock_guard lock(mutex_);
  receives_.remove_if([&](Posted& receive) { return ends(receive, false); });
  for (auto offer = offers_.begin(); offer != offers_.end();)
    offer = ends(offer->second, true) ? offers_.erase(offer) : std::next(offer);
}

void Mailbox::AwaitOffers() {
  for (Peer& peer : peers_) {
    peer.outgoing.Drain();
    peer.incoming.Drain();
  }
}

void Mailbox::AwaitDeliveries() {
  const auto all_taken = [&] {
    const std::lock_guard lock(mutex_);
    return offers_.empty();
  };
  Poll(all_taken, [&] { return membership_.is_over(); });
  AwaitOffers();
}

}  // namespace oneflow::distributed
