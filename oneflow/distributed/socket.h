#pragma once

#include <string>
#include <string_view>

#include "oneflow/distributed/waiting.h"

namespace oneflow::distributed {

// Whether every machine takes this name to mean itself.
bool IsLoopbackName(const std::string& host);
// "host:port".
std::string NameEndpoint(const std::string& host, int port);

// A TCP socket that never blocks. No child process inherits it, so it closes when this one ends.
class Socket {
 public:
  Socket() = default;
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Socket();

  // On the address of `host`, or on all if other machines know this one by an address that it does
  // not have. Port 0 picks a free one.
  static Socket Listen(const std::string& host, int port);
  // Tries until the deadline, and then returns a closed socket and says why.
  static Socket Connect(const std::string& host, int port, const Deadline& deadline,
                        std::string& why_not);
  // Closed if nobody is waiting.
  Socket Accept() const;

  bool is_open() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }
  int port() const;
  // In digits.
  std::string address() const;

  // Each moves what it can at once, and returns false if the connection has ended.
  bool ReadInto(std::string& buffer) const;
  bool WriteFrom(std::string_view& pending) const;
  // For up to a tick. `events` are poll's.
  bool IsReady(int events) const;
  // Wakes whoever waits on it.
  void Shutdown() const;

 private:
  static Socket Own(FunctionRef<int()> open);

  int descriptor_ = -1;
};

// An address of this machine, other than loopback, in the family of `like`; or else `like`.
std::string OutwardAddress(const std::string& like);

}  // namespace oneflow::distributed
