#include "oneflow/distributed/store_client.h"

#include <poll.h>

#include "oneflow/base/host.h"

namespace oneflow::distributed {
namespace {

constexpr auto kNetwork = DistError::Cause::kNetwork;
// A store answers a greeting at once, so silence means that another program has the port.
constexpr Seconds kTimeToAnswer{20};

}  // namespace

StoreClient::StoreClient(const std::string& host, int port, Seconds timeout, std::string_view owner)
    : name_(Join({"the store of ", owner, " at ", NameEndpoint(host, port)})) {
  const Deadline deadline(timeout);
  std::string why_not;
  socket_ = Socket::Connect(host, port, deadline, why_not);
  if (!socket_.is_open())
    FailDist<kNetwork>("cannot reach ", name_, " within ", deadline, ": ", why_not);
  try {
    Request({std::string(kGreeting), JobToken()}, std::min(timeout, kTimeToAnswer));
  } catch (Error& error) {
    error.AddNote("Is the port in use by another program or job?");
    throw;
  }
}

void StoreClient::FailLost() const { FailDist<kNetwork>("lost the connection to ", name_); }

void StoreClient::Post(const Message& request, const Deadline& deadline) {
  const std::string bytes = Encode(request);
  const std::lock_guard lock(writing_);
  for (std::string_view pending = bytes;; socket_.IsReady(POLLOUT)) {
    if (!socket_.WriteFrom(pending)) FailLost();
    if (pending.empty()) return;
    try {
      Host().check_signals();
      if (deadline.has_passed()) FailLost();
    } catch (...) {
      socket_.Shutdown();  // Nothing can follow half a message.
      throw;
    }
  }
}

std::optional<Message> StoreClient::Read() {
  for (;;) {
    try {
      if (std::optional<Message> message = TakeMessage(input_, kLargestMessage)) return message;
    } catch (const Error& error) {
      FailDist<kNetwork>(name_, " sent ", std::string_view(error.what()));
    }
    if (!socket_.IsReady(POLLIN)) return std::nullopt;
    if (!socket_.ReadInto(input_)) FailLost();
  }
}

std::optional<std::string> StoreClient::Request(const Message& request, Seconds timeout) {
  const Deadline deadline(timeout);
  const auto keep_waiting = [&] {
    Host().check_signals();
    if (deadline.has_passed()) FailDist<kNetwork>(name_, " did not answer within ", deadline);
  };
  std::unique_lock turn(requesting_, std::defer_lock);
  // By the wall clock, since GCC's ThreadSanitizer does not see a lock taken by the steady one.
  while (!turn.try_lock_until(std::chrono::system_clock::now() + kTick)) keep_waiting();
  Post(request, deadline);
  std::optional<Message> reply;
  for (++unanswered_; unanswered_ > 0; --unanswered_) {
    while (!(reply = Read())) keep_waiting();
  }
  if (reply->front() != "ok")
    FailDist<DistError::Cause::kStore>(name_, " refused: ", reply->back());
  return reply->size() > 1 ? std::optional(std::move(reply->back())) : std::nullopt;
}

}  // namespace oneflow::distributed
