#include "oneflow/distributed/links.h"

#include <gloo/common/error.h>
#include <gloo/transport/tcp/device.h>

#include <algorithm>
#include <charconv>
#include <numeric>

#include "oneflow/base/host.h"
#include "oneflow/base/settings.h"
#include "oneflow/distributed/neighbours.h"

namespace oneflow::distributed {
namespace {

using GlooBuffer = gloo::transport::UnboundBuffer;

// When a wait of Gloo's times out, it closes every connection. So ours have no limit, and are
// woken.
constexpr std::chrono::hours kNoLimit{24 * 365};
// Gloo allows five times this for connecting, which both ends are doing by then.
constexpr std::chrono::seconds kConnectLimit{10};
// The reason for a broken connection comes by way of the store, a little later.
constexpr Seconds kWaitForReason{2};

std::string ToHex(const std::vector<char>& bytes) {
  std::string text;
  for (const uint8_t byte : bytes) {
    for (const int shift : {4, 0}) text += "0123456789abcdef"[(byte >> shift) & 15];
  }
  return text;
}

std::vector<char> FromHex(const std::string& text) {
  std::vector<char> bytes;
  for (size_t i = 0; i + 1 < text.size(); i += 2) {
    uint8_t byte = 0;
    std::from_chars(&text[i], &text[i + 2], byte, 16);
    bytes.push_back(static_cast<char>(byte));
  }
  return bytes;
}

}  // namespace

struct Links::State {
  struct Link {
    bool asked = false;
    gloo::transport::Pair* pair = nullptr;
    bool connected = false;
    std::thread connecting;
  };

  std::shared_ptr<gloo::transport::Context> context;
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<Link> links;

  std::mutex waking;
  std::vector<Pending*> waiters;
};

// A transfer that Gloo is working on.
class Links::Pending {
 public:
  Pending(State& state, const Transfer& transfer)
      : transfer(transfer),
        buffer(state.context->createUnboundBuffer(transfer.data.data(), transfer.data.size())),
        state_(&state) {}

  void Post() const {
    const int peer = static_cast<int>(transfer.peer);
    sends() ? buffer->send(peer, transfer.slot) : buffer->recv(peer, transfer.slot);
  }

  // Until it is done or woken. Returns whether it is done.
  bool Wait(std::chrono::milliseconds limit = kNoLimit) {
    struct Enlisted {
      explicit Enlisted(Pending& self) : self(self) {
        const std::lock_guard lock(self.state_->waking);
        self.state_->waiters.push_back(&self);
      }
      ~Enlisted() {
        const std::lock_guard lock(self.state_->waking);
        std::erase(self.state_->waiters, &self);
      }
      Pending& self;
    } const enlisted(*this);
    return sends() ? buffer->waitSend(&source, limit) : buffer->waitRecv(&source, limit);
  }

  void Wake() const { sends() ? buffer->abortWaitSend() : buffer->abortWaitRecv(); }
  bool sends() const { return transfer.direction == Transfer::kSend; }

  Transfer transfer;
  std::unique_ptr<GlooBuffer> buffer;
  int source = -1;

 private:
  State* state_;
};

Links::Links(Membership& membership) : membership_(membership), state_(std::make_unique<State>()) {
  const JobPlace& place = membership.place();
  gloo::transport::tcp::attr where;
  if (const std::string_view names = Environment("GLOO_SOCKET_IFNAME"); !names.empty()) {
    where.iface = names.substr(0, names.find(','));
  } else {
    where.hostname = membership.address();
  }
  try {
    state_->context = gloo::transport::tcp::CreateDevice(where)->createContext(
        static_cast<int>(place.rank), static_cast<int>(place.world_size));
  } catch (const std::exception& error) {
    membership.FailAndRaise(Join({"cannot use the network at '", where.iface, where.hostname,
                                  "': ", std::string_view(error.what())}));
  }
  state_->context->setTimeout(kConnectLimit);
  state_->links.resize(place.world_size);
}

Links::~Links() {
  for (State::Link& link : state_->links) {
    if (!link.connecting.joinable()) continue;
    // The others close gently, with the context, so that what was sent still arrives.
    if (const std::lock_guard lock(state_->mutex); !link.connected) link.pair->close();
    link.connecting.join();
  }
}

// Gloo takes whoever first dials its port for the peer. So a rank asks with an empty letter, and
// ports are opened only once both are there.
void Links::HearLetter(int64_t from, const std::string& text) {
  const auto fail = [this, from](const std::exception& error) {
    membership_.Fail(Join({"cannot connect from ", membership_.address(), " to rank ", from, ": ",
                           std::string_view(error.what())}));
  };
  State::Link& link = state_->links[from];
  try {
    const std::lock_guard lock(state_->mutex);
    if (membership_.is_over()) return;
    if (!link.pair) {
      link.pair = state_->context->createPair(static_cast<int>(from)).get();
      membership_.Tell(from, ToHex(link.pair->address().bytes()));
    }
    if (text.empty() || link.connecting.joinable()) return;
    link.connecting = std::thread([this, &link, fail, address = FromHex(text)] {
      try {
        link.pair->connect(address);
        const std::lock_guard connected(state_->mutex);
        link.connected = true;
      } catch (const std::exception& error) {
        fail(error);
      }
      state_->changed.notify_all();
    });
  } catch (const std::exception& error) {
    fail(error);
  }
}

void Links::WakeWaiters() {
  const std::lock_guard lock(state_->waking);
  for (const Pending* waiter : state_->waiters) waiter->Wake();
}

void Links::RequirePresent(int64_t peer, const Purpose& purpose) {
  membership_.RequireIntact(purpose.what);
  if (purpose.opens && membership_.HasEnded(peer)) FailLost(peer, purpose);
}

void Links::Connect(std::span<const Transfer> transfers, const Purpose& purpose,
                    const Deadline& deadline) {
  Dims missing;
  const auto all_connected = [&] {
    missing.clear();
    for (const Transfer& transfer : transfers) {
      State::Link& link = state_->links[transfer.peer];
      if (link.connected || std::ranges::count(missing, transfer.peer) > 0) continue;
      missing.push_back(transfer.peer);
      if (!std::exchange(link.asked, true)) membership_.Tell(transfer.peer, "");
    }
    return missing.empty();
  };
  const auto give_up = [&] {
    for (const int64_t peer : missing) RequirePresent(peer, purpose);
    return deadline.has_passed();
  };
  std::unique_lock lock(state_->mutex);
  if (Await(lock, state_->changed, all_connected, give_up)) return;
  lock.unlock();
  membership_.FailAndRaise(DescribeTimeout(deadline, missing, purpose.what));
}

void Links::Run(std::span<const Transfer> transfers, const Purpose& purpose,
                Neighbours* neighbours) {
  membership_.RequireIntact(purpose.what);
  const Deadline deadline(purpose.timeout);
  std::vector<Pending> pending;
  pending.reserve(transfers.size());
  int64_t peer = -1;
  const auto is_late = [&](const Dims& awaited) {
    Host().check_signals();
    for (const int64_t rank : awaited) RequirePresent(rank, purpose);
    return deadline.has_passed();
  };
  try {
    Connect(transfers, purpose, deadline);
    try {
      for (const Transfer& transfer : transfers) {
        peer = transfer.peer;
        if (!neighbours || !neighbours->Has(peer)) pending.emplace_back(*state_, transfer).Post();
      }
      // Gloo's thread works on the others meanwhile.
      if (neighbours && pending.size() < transfers.size()) {
        const Dims missing = neighbours->Run(transfers, is_late);
        if (!missing.empty()) FailLate(missing, pending, purpose, deadline);
      }
      for (size_t i = 0; i < pending.size(); ++i) {
        peer = pending[i].transfer.peer;
        while (!pending[i].Wait()) {
          if (is_late({peer})) FailLate({peer}, std::span(pending).subspan(i), purpose, deadline);
        }
      }
    } catch (const gloo::Exception&) {
      FailLost(peer, purpose);
    } catch (const gloo::EnforceNotMet&) {
      FailLost(peer, purpose);
    }
  } catch (...) {
    membership_.Fail(Join({"was interrupted in ", purpose.what}));
    CloseAll();
    throw;
  }
}

int64_t Links::ReceiveFromAny(uint64_t slot, std::span<std::byte> data) {
  std::vector<int> ranks(state_->links.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  Pending pending(*state_, {Transfer::kReceive, -1, slot, data});
  try {
    pending.buffer->recv(ranks, slot);
    do {
      membership_.RequireIntact("receiving");
    } while (!pending.Wait());
  } catch (const DistError&) {
    throw;
  } catch (const std::exception&) {
    FailLost(-1, {"receiving"});
  }
  return pending.source;
}

void Links::FailLost(int64_t peer, const Purpose& purpose) {
  const Deadline deadline(kWaitForReason);
  const auto has_finished = [&] { return peer >= 0 && membership_.HasFinished(peer); };
  Poll([&] { return membership_.is_over() || has_finished(); },
       [&] { return deadline.has_passed(); });
  membership_.RequireIntact(purpose.what);
  const std::string name = peer < 0 ? "a rank" : NameRanks({peer});
  membership_.FailAndRaise(has_finished()
                               ? Join({"needs ", name, " for ", purpose.what, ", but it has ended"})
                               : Join({"lost its connection to ", name, " in ", purpose.what}));
}

void Links::FailLate(Dims missing, std::span<Pending> pending, const Purpose& purpose,
                     const Deadline& deadline) {
  {
    // The only way to ask Gloo whether a transfer is done is to let it time out.
    const std::lock_guard lock(state_->mutex);
    for (Pending& each : pending) {
      if (std::ranges::count(missing, each.transfer.peer) > 0 || (purpose.opens && each.sends()))
        continue;
      try {
        while (!each.Wait(std::chrono::milliseconds(1))) {
        }
      } catch (const std::exception&) {
        missing.push_back(each.transfer.peer);
      }
    }
  }
  std::ranges::sort(missing);
  membership_.FailAndRaise(DescribeTimeout(deadline, missing, purpose.what));
}

// Gloo would spin on a message whose memory is gone.
void Links::CloseAll() {
  const std::lock_guard lock(state_->mutex);
  for (const State::Link& link : state_->links) {
    if (link.connected) link.pair->close();
  }
}

}  // namespace oneflow::distributed
