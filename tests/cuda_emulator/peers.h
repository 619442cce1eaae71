#pragma once

#include <atomic>
#include <string>
#include <vector>

namespace oneflow::emulator {

// Connections between the processes of one machine that share a name, for NCCL's stand-in. Each
// call blocks, and throws if a peer has gone or another thread has called Abort.
class Peers {
 public:
  Peers(int size, int rank) : rank_(rank), sockets_(size) {}
  Peers(const Peers&) = delete;
  Peers& operator=(const Peers&) = delete;
  ~Peers();

  void Connect(const std::string& name);
  // Returns the peer's message, once the peer has made the same call.
  std::string Swap(int peer, const std::string& message);
  void Abort() { aborted_ = true; }

 private:
  void Await(int socket, int events) const;
  void Write(int socket, const std::string& message) const;
  std::string Read(int socket) const;

  int rank_;
  std::vector<int> sockets_;
  std::vector<int> opened_;
  std::atomic<bool> aborted_ = false;
};

}  // namespace oneflow::emulator
