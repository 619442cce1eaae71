#include "peers.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <stdexcept>

namespace oneflow::emulator {
namespace {

constexpr int kPauseMilliseconds = 5;

// In the abstract namespace, which leaves no file behind.
sockaddr_un AddressOf(const std::string& name, int rank) {
  sockaddr_un address{AF_UNIX};
  (name + "/" + std::to_string(rank)).copy(address.sun_path + 1, sizeof(address.sun_path) - 1);
  return address;
}

void Expect(bool holds, const char* failure) {
  if (!holds) throw std::runtime_error(failure);
}

}  // namespace

Peers::~Peers() {
  for (const int socket : opened_) close(socket);
}

void Peers::Connect(const std::string& name) {
  const auto open = [&] {
    return opened_.emplace_back(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  };
  const auto at = [&](auto call, int socket, int rank) {
    const sockaddr_un address = AddressOf(name, rank);
    return call(socket, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0;
  };
  const int listener = open();
  Expect(at(bind, listener, rank_) && listen(listener, SOMAXCONN) == 0, "a rank is taken twice");
  for (int peer = 0; peer < rank_; ++peer) {
    for (sockets_[peer] = open(); !at(connect, sockets_[peer], peer);) {
      Expect(!aborted_, "aborted");
      poll(nullptr, 0, kPauseMilliseconds);
    }
    Write(sockets_[peer], std::to_string(rank_));
  }
  for (size_t later = rank_ + 1; later < sockets_.size(); ++later) {
    Await(listener, POLLIN);
    const int socket = opened_.emplace_back(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
    sockets_.at(std::stoi(Read(socket))) = socket;
  }
}

std::string Peers::Swap(int peer, const std::string& message) {
  if (rank_ < peer) Write(sockets_[peer], message);
  std::string theirs = Read(sockets_[peer]);
  if (rank_ > peer) Write(sockets_[peer], message);
  return theirs;
}

void Peers::Await(int socket, int events) const {
  pollfd entry{socket, static_cast<int16_t>(events)};
  while (poll(&entry, 1, kPauseMilliseconds) <= 0) Expect(!aborted_, "aborted");
}

void Peers::Write(int socket, const std::string& message) const {
  const size_t size = message.size();
  const std::string bytes =
      std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + message;
  for (size_t done = 0; done < bytes.size();) {
    Await(socket, POLLOUT);
    const ssize_t count =
        send(socket, &bytes[done], bytes.size() - done, MSG_NOSIGNAL | MSG_DONTWAIT);
    Expect(count > 0, "a peer has gone");
    done += count;
  }
}

std::string Peers::Read(int socket) const {
  const auto fill = [&](void* to, size_t size) {
    for (size_t done = 0; done < size;) {
      Await(socket, POLLIN);
      const ssize_t count = read(socket, static_cast<char*>(to) + done, size - done);
      Expect(count > 0, "a peer has gone");
      done += count;
    }
  };
  size_t size = 0;
  fill(&size, sizeof(size));
  std::string message(size, '\0');
  fill(message.data(), size);
  return message;
}

}  // namespace oneflow::emulator
