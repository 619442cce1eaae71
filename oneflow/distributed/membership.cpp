#include "oneflow/distributed/membership.h"

#include <algorithm>
#include <sstream>

// News is lines of a verb, a rank and a text, appended to keys of the store.
namespace oneflow::distributed {
namespace {

constexpr Seconds kInFlight{2};
// The store's rank cannot tell one that is late from one that will never communicate.
constexpr Seconds kWaitForAbsent{30};
constexpr size_t kLongestText = 2000;

}  // namespace

Membership::Membership(const JobPlace& place, const Rendezvous& rendezvous, Seconds timeout)
    : place_(place),
      timeout_(timeout),
      store_(rendezvous.host, rendezvous.port, timeout,
             LauncherServes(rendezvous.port) ? "the launcher" : "rank 0"),
      address_(store_.socket().address()),
      peers_(place.world_size) {
  if (IsLoopbackName(address_) && !IsLoopbackName(rendezvous.host))
    address_ = OutwardAddress(address_);
  Enrol();
}

Membership::~Membership() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  store_.socket().Shutdown();
  if (reader_.joinable()) reader_.join();
}

void Membership::Enrol() {
  const auto request = [&](const Message& message) {
    return store_.Request(message, timeout_).value_or("");
  };
  // A store outlives a job: ranks are restarted, or leave and join again.
  const std::string attempt = Join({"oneflow/", RestartCount(), "/"});
  const std::string rank = std::to_string(place_.rank);
  const int64_t round = ParseInteger(request({"add", attempt + "joins/" + rank, "1"})).value_or(1);
  if (round > 1) {
    const std::string past = "\n" + request({"get", Join({attempt, round - 1, "/news"})});
    if (past.find("\ngone " + rank + " ") == std::string::npos &&
        past.find("\nleft " + rank + " ") == std::string::npos) {
      request({"add", attempt + "joins/" + rank, "-1"});
      FailDist("another process has joined the job as rank ", rank,
               ". Do two jobs use the same port?");
    }
  }
  prefix_ = Join({attempt, round, "/"});
  request({"will", prefix_ + "news", "gone " + rank + " \n"});
  const std::string size = std::to_string(place_.world_size);
  if (const std::string first = request({"swap", prefix_ + "size", "", size}); first != size) {
    FailAndRaise(Join({"has a world size of ", size, ", but another rank has ", first}));
  }
  // The launcher writes to the last.
  for (const std::string& key : {prefix_ + "news", prefix_ + "to/" + rank, attempt + "exits"}) {
    ++unanswered_;
    store_.Post({"follow", key}, Deadline(timeout_));
  }
  Announce("news", "joined");
}

void Membership::Listen(Listener listener) {
  const std::lock_guard lock(listening_);
  listener_ = std::move(listener);
  if (!reader_.joinable()) reader_ = std::thread([this] { ReadNews(); });
}

void Membership::Announce(const std::string& key, std::string_view verb, std::string text) {
  text.resize(std::min(text.size(), kLongestText));
  std::ranges::replace(text, '\n', ' ');
  {
    const std::lock_guard lock(mutex_);
    ++unanswered_;
  }
  try {
    store_.Post({"append", prefix_ + key, Join({verb, " ", place_.rank, " ", text, "\n"})},
                Deadline(kInFlight));
  } catch (const DistError& error) {
    Break(error.what());
  }
}

void Membership::ReadNews() {
  for (Deadline tick(kTick);;) {
    try {
      if (store_is_lost_) {
        std::unique_lock lock(mutex_);
        if (changed_.wait_for(lock, kTick, [&] { return stopping_; })) return;
      } else if (const std::optional<Message> message = store_.Read()) {
        if (message->front() == "news") {
          std::istringstream lines(message->back());
          for (std::string line; std::getline(lines, line);) Hear(line);
        } else {
          const std::lock_guard lock(mutex_);
          --unanswered_;
        }
      }
    } catch (const std::exception& error) {
      // The store goes once every rank has finished.
      finished_ ? Close(error.what()) : Break(error.what());
      store_is_lost_ = true;
    }
    changed_.notify_all();
    if (!tick.has_passed() && !over_) continue;
    tick = Deadline(kTick * 0.9);
    const std::lock_guard lock(listening_);
    if (listener_.tick) listener_.tick();
  }
}

void Membership::Hear(const std::string& line) {
  std::istringstream words(line);
  std::string verb;
  std::string text;
  int64_t rank = -1;
  std::getline(words >> verb >> rank >> std::ws, text);
  if (rank < 0 || rank >= place_.world_size) return;
  if (verb == "failed") {
    Break(Join({"rank ", rank, " ", text}));
  } else if (verb == "gone") {
    if (!HasFinished(rank)) Break(Join({"rank ", rank, " died, or its machine is cut off"}));
  } else if (verb == "letter") {
    const std::lock_guard lock(listening_);
    if (listener_.letter) listener_.letter(rank, text);
  } else {
    const std::lock_guard lock(mutex_);
    Peer& peer = peers_[rank];
    peer.joined |= verb == "joined";
    if (verb == "left" && !peer.finished) peer.finished.emplace(kInFlight);
  }
}

void Membership::Tell(int64_t rank, const std::string& text) {
  Announce(Join({"to/", rank}), "letter", text);
}

void Membership::AwaitJoins(Seconds timeout) {
  const Deadline deadline(timeout);
  Dims missing;
  const auto all_joined = [&] {
    missing.clear();
    for (int64_t rank = 0; rank < place_.world_size; ++rank) {
      if (!peers_[rank].joined) missing.push_back(rank);
    }
    return missing.empty();
  };
  const auto give_up = [&] {
    RequireIntact("joining");
    for (const int64_t rank : missing) {
      if (HasEnded(rank)) FailAndRaise(Join({"waited for rank ", rank, ", which ended unjoined"}));
    }
    return deadline.has_passed();
  };
  std::unique_lock lock(mutex_);
  if (Await(lock, changed_, all_joined, give_up)) return;
  lock.unlock();
  const std::string what = DescribeTimeout(deadline, missing, "joining the job");
  Fail(what);
  FailDist<DistError::Cause::kStore>("rank ", place_.rank, " ", what);
}

void Membership::Close(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  if (!over_) failure_ = reason;
  over_ = true;
}

void Membership::Break(const std::string& reason) {
  failed_ = true;
  Close(reason);
}

void Membership::Fail(const std::string& what) {
  if (over_) return;
  Break(Join({"rank ", place_.rank, " ", what}));
  Announce("news", "failed", what);
}

void Membership::FailAndRaise(const std::string& what) {
  Fail(what);
  FailDist("rank ", place_.rank, " ", what);
}

void Membership::RequireIntact(std::string_view what) {
  if (!over_) return;
  const std::lock_guard lock(mutex_);
  FailDist(what, " cannot go on at rank ", place_.rank, ", as the job has failed: ", failure_);
}

void Membership::Finish() {
  finished_ = true;
  Announce("news", "left");
}

bool Membership::HasFinished(int64_t rank) {
  const std::lock_guard lock(mutex_);
  return peers_[rank].finished.has_value();
}

bool Membership::HasEnded(int64_t rank) {
  const std::lock_guard lock(mutex_);
  return peers_[rank].finished && peers_[rank].finished->has_passed();
}

void Membership::Flush() {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, kInFlight, [&] { return unanswered_ <= 0 || store_is_lost_; });
}

void Membership::AwaitOthers() {
  const Deadline absence(std::min(timeout_, kWaitForAbsent));
  const auto is_done = [&](const Peer& peer) {
    return peer.finished || (!peer.joined && absence.has_passed());
  };
  std::unique_lock lock(mutex_);
  Await(
      lock, changed_, [&] { return failed_ || std::ranges::all_of(peers_, is_done); },
      [] { return false; });
}

}  // namespace oneflow::distributed
