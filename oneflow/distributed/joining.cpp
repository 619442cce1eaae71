#include "oneflow/distributed/joining.h"

#include <pthread.h>

#include "oneflow/base/fork_safe_mutex.h"
#include "oneflow/base/host.h"
#include "oneflow/distributed/session.h"
#include "oneflow/distributed/store_server.h"

namespace oneflow::distributed {
namespace {

struct State {
  // Held while joining or leaving.
  std::recursive_timed_mutex changing;
  // They stay up until the process ends, as other ranks may be slower to leave.
  std::map<int, std::shared_ptr<StoreServer>> servers;
  std::shared_ptr<Membership> hosted;

  // Written with `changing` and `brief` held, and read with either.
  std::optional<JobPlace> place;
  std::shared_ptr<Session> session;
  bool is_forked = false;
};

std::mutex& brief = NewForkSafeMutex();
void (*join_observer)() = [] {};

// Never destroyed. A forked child has none of its threads, and starts afresh.
State* state = [] {
  pthread_atfork(nullptr, nullptr, [] {
    const State& parent = *state;
    state = new State{.place = parent.place, .is_forked = parent.is_forked || parent.session};
  });
  return new State;
}();

std::unique_lock<std::recursive_timed_mutex> BeginChange() {
  std::unique_lock lock(state->changing, std::defer_lock);
  // By the wall clock, since GCC's ThreadSanitizer does not see a lock taken by the steady one.
  while (!lock.try_lock_until(std::chrono::system_clock::now() + kTick)) Host().check_signals();
  return lock;
}

void Enter(const JobPlace& place, Rendezvous rendezvous, Seconds timeout) {
  std::shared_ptr<Session> session;
  if (place.world_size > 1) {
    if (place.machines == 1 && !IsLoopbackName(rendezvous.host)) rendezvous.host = "127.0.0.1";
    const bool hosts = place.rank == 0 && !LauncherServes(rendezvous.port);
    if (hosts && !state->servers.contains(rendezvous.port)) {
      auto server = std::make_shared<StoreServer>(rendezvous.host, rendezvous.port);
      state->servers[rendezvous.port] = std::move(server);
    }
    const auto membership = std::make_shared<Membership>(place, rendezvous, timeout);
    // NCCL would listen on an outward interface.
    if (IsLoopbackName(rendezvous.host)) setenv("NCCL_SOCKET_IFNAME", "lo", 0);
    // Its threads may be waiting for the host's lock.
    session = std::shared_ptr<Session>(new Session(membership, timeout), [](const Session* ended) {
      const HostUnlock unlock;
      delete ended;
    });
    if (hosts) state->hosted = membership;
  }
  {
    const std::lock_guard lock(brief);
    state->place = place;
    state->session = session;
    state->is_forked = false;
  }
  if (session) join_observer();
}

}  // namespace

JobPlace CurrentPlace() {
  if (const std::lock_guard lock(brief); state->place) return *state->place;
  return PlaceFromEnvironment();
}

int64_t Rank() { return CurrentPlace().rank; }
int64_t WorldSize() { return CurrentPlace().world_size; }
int64_t LocalRank() { return CurrentPlace().local_rank; }

std::shared_ptr<Session> JoinedSession() {
  if (const std::lock_guard lock(brief); state->session) return state->session;
  const auto change = BeginChange();
  if (state->session) return state->session;
  Require(!state->is_forked,
          "a process that was forked from a rank, such as a data loader's worker, cannot "
          "communicate in its place");
  const JobPlace place = CurrentPlace();
  Require(place.world_size > 1, "the group belongs to a job that this process has left");
  Enter(place, RendezvousFromEnvironment(place), DefaultTimeout());
  return state->session;
}

void JoinJob(const JobPlace& place, const Rendezvous& rendezvous, Seconds timeout) {
  const auto change = BeginChange();
  if (state->session) {
    Require<kValueError>(
        place.rank == state->place->rank && place.world_size == state->place->world_size,
        "this process has already joined a job, as rank ", state->place->rank, " of ",
        state->place->world_size);
    state->session->set_timeout(timeout);
  } else {
    Enter(place, rendezvous, timeout);
  }
  try {
    if (state->session) state->session->membership().AwaitJoins(timeout);
  } catch (...) {
    LeaveJob("was interrupted in joining the job");
    throw;
  }
}

int ServeJob(const std::string& host) {
  const auto change = BeginChange();
  const auto server = std::make_shared<StoreServer>(host, 0);
  state->servers[server->port()] = server;
  return server->port();
}

void LeaveJob(const std::optional<std::string>& failure) {
  const auto change = BeginChange();
  std::shared_ptr<Session> session;
  {
    const std::lock_guard lock(brief);
    session = std::exchange(state->session, nullptr);
    state->place.reset();
  }
  if (!session) return;
  Membership& membership = session->membership();
  if (failure) membership.Fail(*failure);
  if (membership.is_over()) {
    membership.Finish();
    return membership.Flush();
  }
  session->Finish();
  membership.Flush();
  if (membership.has_failed()) membership.RequireIntact("leaving");
}

void AwaitOtherRanks() {
  const auto change = BeginChange();
  if (state->hosted) state->hosted->AwaitOthers();
}

void SetJoinObserver(void (*joined)()) { join_observer = joined; }

}  // namespace oneflow::distributed
