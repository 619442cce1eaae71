#pragma once

#include <emulator.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <vector>

// Streams that put off their work until something needs it, so that a missing wait shows.
namespace oneflow::emulator {

using Lock = std::unique_lock<std::mutex>;

// The moment when a stream has run so many tasks.
struct Point {
  cudaStream_t stream = nullptr;
  uint64_t count = 0;
  bool IsReached() const;
};

struct Task {
  std::function<void()> work;
  unsigned devices = 0;  // Whose memory it may use. One bit each.
  bool on_host = false;
  Point after;
  uint64_t serial = 0;
};

// For each stream of a capture, how many of its tasks come before some moment.
using Progress = std::map<cudaStream_t, size_t>;

struct Capture {
  cudaStream_t origin;
  std::vector<Task> tasks;
  Progress progress;
  bool spoilt = false;
};

}  // namespace oneflow::emulator

struct CUstream_st {  // NOLINT(readability-identifier-naming): CUDA's name.
  oneflow::emulator::Point End() { return {this, done + tasks.size()}; }

  int device = 0;
  std::deque<oneflow::emulator::Task> tasks;
  uint64_t done = 0;
  unsigned polls = 0;
  std::shared_ptr<oneflow::emulator::Capture> capture;
  oneflow::emulator::Progress seen;
};

namespace oneflow::emulator {

class Queues {
 public:
  static Queues& Get();

  std::mutex& mutex() { return mutex_; }
  cudaStream_t NewStream(int device);
  std::vector<cudaStream_t> StreamsOf(int device) const;

  // Adds it to the stream's capture instead, if there is one.
  cudaError_t Push(Lock& lock, cudaStream_t stream, Task task);
  void Reach(Lock& lock, Point point);
  // A point that is reached only once it is opened.
  static Point NewGate();
  void Open(Point gate);
  // Never waits. Says no at first, and yes if asked often enough.
  bool Poll(Point point);
  // Reports, once, the first task that has failed.
  cudaError_t TakeFailure();
  // Whether this thread is in a host function.
  static bool InHostFunction();

 private:
  // Runs a task, unless `point` needs a host function first.
  bool Step(Point point);
  cudaStream_t Choose(cudaStream_t needed);
  void RunFirst(cudaStream_t stream);
  void ServeHostFunctions();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<cudaStream_t> streams_;
  uint64_t serial_ = 0;
  std::mt19937_64 random_{TheOptions().seed};
  std::string failure_;
  std::deque<Point> host_functions_;  // Just before each.
  bool has_host_thread_ = false;
  bool host_function_wanted_ = false;
  std::atomic<bool> exiting_ = false;
};

}  // namespace oneflow::emulator
