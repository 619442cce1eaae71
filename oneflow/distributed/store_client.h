#pragma once

#include "oneflow/distributed/socket.h"
#include "oneflow/distributed/store_protocol.h"

namespace oneflow::distributed {

// A connection to a StoreServer. See Note [The store's protocol] and Note [Waiting for ranks].
class StoreClient {
 public:
  // Waits for the server to come up. `owner` says in errors who should run it.
  StoreClient(const std::string& host, int port, Seconds timeout, std::string_view owner);

  // Returns the result, if the reply has one. Threads take turns.
  std::optional<std::string> Request(const Message& request, Seconds timeout);

  // For a connection that follows keys, in place of Request: any thread may post, and one reads.
  void Post(const Message& request, const Deadline& deadline);
  // Empty if nothing has come within a tick.
  std::optional<Message> Read();

  const Socket& socket() const { return socket_; }

 private:
  [[noreturn]] void FailLost() const;

  std::string name_;
  Socket socket_;
  std::timed_mutex requesting_;
  std::mutex writing_;
  std::string input_;
  int unanswered_ = 0;  // More than one after a request was given up.
};

}  // namespace oneflow::distributed
