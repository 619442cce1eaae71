#include "oneflow/distributed/socket.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <set>
#include <system_error>

#include "oneflow/base/fork_safe_mutex.h"
#include "oneflow/base/host.h"

namespace oneflow::distributed {
namespace {

constexpr auto kNetwork = DistError::Cause::kNetwork;
constexpr int kFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
// A machine that answers nothing for this long is gone. Its kernel answers for a busy process.
constexpr int kSilenceSeconds = 30;
// One address that drops packets must not use up the time of the others.
constexpr Seconds kLongestAttempt{5};

struct OpenSockets {
  std::mutex& mutex = NewForkSafeMutex();
  std::set<int> descriptors;
};

OpenSockets& TheOpenSockets() {
  static OpenSockets* const sockets = [] {
    // The child's objects still own these numbers, so each becomes a socket that leads nowhere.
    pthread_atfork(nullptr, nullptr, [] {
      const int dead = socket(AF_UNIX, SOCK_STREAM | kFlags, 0);
      for (const int descriptor : TheOpenSockets().descriptors)
        dup3(dead, descriptor, SOCK_CLOEXEC);
      close(dead);
    });
    return new OpenSockets;
  }();
  return *sockets;
}

std::string Explain(int code) { return std::generic_category().message(code); }

void SetOption(const Socket& socket, int level, int name, int value) {
  setsockopt(socket.descriptor(), level, name, &value, sizeof(value));
}

void Tune(const Socket& socket) {
  SetOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  SetOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, kSilenceSeconds / 6);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, kSilenceSeconds / 6);
  SetOption(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, kSilenceSeconds * 1000);
}

using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

// Null if it has none, and `why_not` then says why.
Addresses Resolve(const std::string& host, int port, std::string& why_not) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  // Machines differ in which of its addresses they put first.
  const char* name = host == "localhost" ? "127.0.0.1" : host.c_str();
  if (const int code = getaddrinfo(name, std::to_string(port).c_str(), &hints, &found))
    why_not = gai_strerror(code);
  return {found, freeaddrinfo};
}

std::string Digits(const sockaddr* address, bool port = false) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> service{};
  getnameinfo(address, address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6),
              host.data(), host.size(), service.data(), service.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return port ? service.data() : host.data();
}

std::string DigitsOfEnd(const Socket& socket, decltype(&getsockname) get, bool port) {
  sockaddr_storage storage{};
  socklen_t length = sizeof(storage);
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  get(socket.descriptor(), address, &length);
  return Digits(address, port);
}

// Returns an error number.
int Dial(const Socket& socket, const addrinfo& address, const Deadline& deadline) {
  if (connect(socket.descriptor(), address.ai_addr, address.ai_addrlen) != 0 &&
      errno != EINPROGRESS) {
    return errno;
  }
  for (const Deadline attempt(kLongestAttempt); !socket.IsReady(POLLOUT);) {
    Host().check_signals();
    if (deadline.has_passed() || attempt.has_passed()) return ETIMEDOUT;
  }
  int code = 0;
  socklen_t length = sizeof(code);
  getsockopt(socket.descriptor(), SOL_SOCKET, SO_ERROR, &code, &length);
  const auto same = [&](bool port) {
    return DigitsOfEnd(socket, getsockname, port) == DigitsOfEnd(socket, getpeername, port);
  };
  // Dialling a free port of this machine can connect a socket to itself.
  return code == 0 && same(true) && same(false) ? ECONNREFUSED : code;
}

}  // namespace

bool IsLoopbackName(const std::string& host) {
  in_addr address{};
  return host == "localhost" || host == "::1" ||
         (inet_pton(AF_INET, host.c_str(), &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
}

std::string NameEndpoint(const std::string& host, int port) {
  const bool bracketed = host.find(':') != std::string::npos;
  return Join({bracketed ? "[" : "", host, bracketed ? "]:" : ":", port});
}

Socket Socket::Own(FunctionRef<int()> open) {
  OpenSockets& sockets = TheOpenSockets();
  const std::lock_guard lock(sockets.mutex);
  Socket socket;
  socket.descriptor_ = open();
  if (socket.is_open()) sockets.descriptors.insert(socket.descriptor_);
  return socket;
}

Socket::~Socket() {
  if (!is_open()) return;
  OpenSockets& sockets = TheOpenSockets();
  const std::lock_guard lock(sockets.mutex);
  sockets.descriptors.erase(descriptor_);
  close(descriptor_);
}

Socket Socket::Listen(const std::string& host, int port) {
  std::string why_not;
  Addresses addresses = Resolve(host, port, why_not);
  if (!addresses) FailDist<kNetwork>("cannot find the address of '", host, "': ", why_not);
  const char* everywhere = addresses->ai_family == AF_INET ? "0.0.0.0" : "::";
  // Many a machine gives its own name a loopback address.
  if (!IsLoopbackName(host) && IsLoopbackName(Digits(addresses->ai_addr)))
    return Listen(everywhere, port);
  Socket socket = Own([&] { return ::socket(addresses->ai_family, SOCK_STREAM | kFlags, 0); });
  if (socket.is_open()) {
    SetOption(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    if (bind(socket.descriptor_, addresses->ai_addr, addresses->ai_addrlen) == 0 &&
        listen(socket.descriptor_, SOMAXCONN) == 0) {
      return socket;
    }
  }
  const int code = errno;
  if (code == EADDRNOTAVAIL && !IsLoopbackName(host) && host != everywhere)
    return Listen(everywhere, port);
  if (code == EADDRINUSE) {
    FailDist<kNetwork>("port ", port, " of ", host,
                       " is already in use, perhaps by another job. Choose another with "
                       "--master_port or MASTER_PORT");
  }
  FailDist<kNetwork>("cannot listen on ", NameEndpoint(host, port), ": ", Explain(code));
}

Socket Socket::Connect(const std::string& host, int port, const Deadline& deadline,
                       std::string& why_not) {
  // A name may come into being as a cluster starts the job, but a misspelt one never does.
  const Deadline naming(Seconds(kSilenceSeconds * 2));
  bool named = false;
  Socket socket;
  const auto attempt = [&] {
    const Addresses addresses = Resolve(host, port, why_not);
    named |= addresses != nullptr;
    for (const addrinfo* address = addresses.get(); address; address = address->ai_next) {
      socket = Own([&] { return ::socket(address->ai_family, SOCK_STREAM | kFlags, 0); });
      const int code = socket.is_open() ? Dial(socket, *address, deadline) : errno;
      if (code == 0) return true;
      why_not = Explain(code);
      socket = {};
    }
    return false;
  };
  if (Poll(attempt, [&] { return deadline.has_passed() || (!named && naming.has_passed()); }))
    Tune(socket);
  return socket;
}

Socket Socket::Accept() const {
  Socket socket = Own([&] { return accept4(descriptor_, nullptr, nullptr, kFlags); });
  if (socket.is_open()) Tune(socket);
  return socket;
}

int Socket::port() const { return std::stoi(DigitsOfEnd(*this, getsockname, true)); }
std::string Socket::address() const { return DigitsOfEnd(*this, getsockname, false); }

bool Socket::ReadInto(std::string& buffer) const {
  std::array<char, 1 << 16> bytes;
  const ssize_t count = recv(descriptor_, bytes.data(), bytes.size(), 0);
  if (count > 0) buffer.append(bytes.data(), count);
  return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

bool Socket::WriteFrom(std::string_view& pending) const {
  const ssize_t count = send(descriptor_, pending.data(), pending.size(), MSG_NOSIGNAL);
  if (count > 0) pending.remove_prefix(count);
  return count >= 0 || errno == EAGAIN || errno == EINTR;
}

bool Socket::IsReady(int events) const {
  pollfd entry{descriptor_, static_cast<int16_t>(events)};
  return poll(&entry, 1, kTick.count()) > 0;
}

void Socket::Shutdown() const { shutdown(descriptor_, SHUT_RDWR); }

std::string OutwardAddress(const std::string& like) {
  const int family = like.find(':') == std::string::npos ? AF_INET : AF_INET6;
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return like;
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  for (const ifaddrs* each = first; each; each = each->ifa_next) {
    if (each->ifa_addr && each->ifa_addr->sa_family == family &&
        (each->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING) {
      return Digits(each->ifa_addr);
    }
  }
  return like;
}

}  // namespace oneflow::distributed
