#include "queues.h"

#include <algorithm>
#include <cstdio>
#include <thread>
#include <utility>

#include "address_space.h"

namespace oneflow::emulator {
namespace {

// A real queue is finite too.
constexpr size_t kLongestQueue = 4096;
constexpr unsigned kPollsToFinish = 4;
// A host function runs in the end even if nothing waits for it.
constexpr std::chrono::milliseconds kHostFunctionDelay{50};

constinit thread_local bool in_host_function = false;

bool CanRun(cudaStream_t stream) {
  return !stream->tasks.empty() && !stream->tasks.front().on_host &&
         stream->tasks.front().after.IsReached();
}

}  // namespace

bool Point::IsReached() const { return !stream || stream->done >= count; }

Queues& Queues::Get() {
  static auto* const queues = new Queues;
  return *queues;
}

bool Queues::InHostFunction() { return in_host_function; }

cudaStream_t Queues::NewStream(int device) {
  return streams_.emplace_back(new CUstream_st{.device = device});
}

std::vector<cudaStream_t> Queues::StreamsOf(int device) const {
  std::vector<cudaStream_t> found = streams_;
  std::erase_if(found, [&](cudaStream_t stream) { return stream->device != device; });
  return found;
}

cudaError_t Queues::Push(Lock& lock, cudaStream_t stream, Task task) {
  if (Capture* capture = stream->capture.get()) {
    if (capture->spoilt)
      return Refuse(cudaErrorStreamCaptureInvalidated, "an earlier error spoilt the capture");
    capture->tasks.push_back(std::move(task));
    stream->seen[stream] = ++capture->progress[stream];
    return cudaSuccess;
  }
  if (task.on_host) {
    host_functions_.push_back(stream->End());
    changed_.notify_all();
    if (!std::exchange(has_host_thread_, true)) {
      std::thread([this] { ServeHostFunctions(); }).detach();
      std::atexit([] { Get().exiting_ = true; });
    }
  }
  task.serial = ++serial_;
  stream->tasks.push_back(std::move(task));
  if (stream->tasks.size() > kLongestQueue) Reach(lock, {stream, stream->done + kLongestQueue / 2});
  if (TheOptions().schedule == Schedule::kRandom && random_() % 2 == 0) {
    if (cudaStream_t chosen = Choose(nullptr)) RunFirst(chosen);
    OpenDevices(0);
  }
  return cudaSuccess;
}

cudaStream_t Queues::Choose(cudaStream_t needed) {
  if (TheOptions().schedule == Schedule::kLatest) return needed;
  cudaStream_t chosen = nullptr;
  uint64_t best = 0;
  for (cudaStream_t stream : streams_) {
    if (!CanRun(stream)) continue;
    const uint64_t rank =
        TheOptions().schedule == Schedule::kNewest ? stream->tasks.front().serial : random_();
    if (rank >= best) std::tie(chosen, best) = std::pair(stream, rank);
  }
  return chosen;
}

void Queues::RunFirst(cudaStream_t stream) {
  const Task& task = stream->tasks.front();
  try {
    if (task.devices != 0) OpenDevices(task.devices);
    if (task.work) task.work();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "emulator: %s\n", error.what());
    if (failure_.empty()) failure_ = error.what();
  }
  stream->tasks.pop_front();
  ++stream->done;
}

bool Queues::Step(Point point) {
  while (!point.stream->tasks.front().after.IsReached()) point = point.stream->tasks.front().after;
  if (point.stream->tasks.front().on_host) {
    host_function_wanted_ = true;
    changed_.notify_all();
    return false;
  }
  RunFirst(Choose(point.stream));
  return true;
}

void Queues::Reach(Lock& lock, Point point) {
  while (!point.IsReached()) {
    if (Step(point)) continue;
    OpenDevices(0);
    changed_.wait(lock);
  }
  OpenDevices(0);
}

// On a stream of its own, whose only task no thread runs.
Point Queues::NewGate() {
  auto* const stream = new CUstream_st;
  stream->tasks.push_back({.on_host = true});
  return stream->End();
}

void Queues::Open(Point gate) {
  gate.stream->done = gate.count;
  changed_.notify_all();
}

bool Queues::Poll(Point point) {
  if (point.IsReached()) return true;
  if (++point.stream->polls % kPollsToFinish != 0) return false;
  while (!point.IsReached() && Step(point)) {
  }
  OpenDevices(0);
  return point.IsReached();
}

cudaError_t Queues::TakeFailure() {
  return failure_.empty() ? cudaSuccess
                          : Refuse(cudaErrorLaunchFailure, std::exchange(failure_, {}));
}

// In the order of queueing, so that none of them waits for a later one.
void Queues::ServeHostFunctions() {
  in_host_function = true;
  Lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return !host_functions_.empty(); });
    changed_.wait_for(lock, kHostFunctionDelay, [&] { return host_function_wanted_; });
    if (exiting_) return;
    const Point before = host_functions_.front();
    Reach(lock, before);
    const std::function<void()> work = before.stream->tasks.front().work;
    lock.unlock();
    work();
    lock.lock();
    before.stream->tasks.pop_front();
    ++before.stream->done;
    host_functions_.pop_front();
    if (host_functions_.empty()) host_function_wanted_ = false;
    changed_.notify_all();
  }
}

}  // namespace oneflow::emulator
