#pragma once

#include <memory>
#include <string>

namespace oneflow::distributed {

// Serves keys and values on a thread of its own. See Note [The store's protocol]. It hangs up on a
// client that breaks the protocol or lacks the job's token, and no client can hold up another.
class StoreServer {
 public:
  // As Socket::Listen.
  StoreServer(const std::string& host, int port);
  StoreServer(const StoreServer&) = delete;
  StoreServer& operator=(const StoreServer&) = delete;
  ~StoreServer();

  int port() const { return port_; }

 private:
  class Loop;

  std::unique_ptr<Loop> loop_;
  int port_;
  int process_;
};

}  // namespace oneflow::distributed
