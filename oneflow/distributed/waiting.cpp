#include "oneflow/distributed/waiting.h"

#include "oneflow/base/host.h"
#include "oneflow/device/backend.h"

namespace oneflow::distributed {

void AppendTo(std::string& text, const Deadline& deadline) {
  text += Join({deadline.limit().count(), " s"});
}

std::string NameRanks(const Dims& ranks) {
  std::string text = ranks.size() == 1 ? "rank" : "ranks";
  for (size_t i = 0; i < ranks.size(); ++i) text += Join({i > 0 ? ", " : " ", ranks[i]});
  return text;
}

std::string DescribeTimeout(const Deadline& deadline, const Dims& missing, std::string_view what) {
  return Join({"gave up after ", deadline, " of waiting for ", NameRanks(missing), " in ", what});
}

bool Await(std::unique_lock<std::mutex>& lock, std::condition_variable& changed,
           FunctionRef<bool()> done, FunctionRef<bool()> give_up) {
  while (!changed.wait_for(lock, kTick, done)) {
    lock.unlock();
    Host().check_signals();
    const bool gives_up = give_up();
    lock.lock();
    if (gives_up) return done();
  }
  return true;
}

bool Poll(FunctionRef<bool()> done, FunctionRef<bool()> give_up) {
  for (Clock::duration pause = kTick / 100; !done(); pause += pause / 2) {
    Host().check_signals();
    if (give_up()) return false;
    pause = std::min<Clock::duration>(pause, kTick / 2);
    std::this_thread::sleep_for(pause);
  }
  return true;
}

void Work::Complete(Outcome outcome) {
  {
    const std::lock_guard lock(mutex_);
    outcome_ = std::move(outcome);
    complete_ = true;
  }
  changed_.notify_all();
}

void Work::CompleteWith(FunctionRef<Outcome()> body) {
  Outcome outcome;
  try {
    outcome = body();
  } catch (...) {
    outcome.error = std::current_exception();
  }
  Complete(std::move(outcome));
}

bool Work::is_complete() {
  const std::lock_guard lock(mutex_);
  return complete_;
}

bool Work::Settle(Seconds limit) {
  if (is_complete()) return true;
  const HostUnlock unlock;
  const Deadline deadline(limit);
  std::unique_lock lock(mutex_);
  return Await(lock, changed_, [&] { return complete_; }, [&] { return deadline.has_passed(); });
}

const Work::Outcome& Work::Wait() {
  Settle();
  if (outcome_.error) std::rethrow_exception(outcome_.error);
  if (outcome_.event) CurrentStream(outcome_.device).WaitEvent(*outcome_.event);
  return outcome_;
}

bool Work::IsDone() { return is_complete() && (!outcome_.event || outcome_.event->IsDone()); }

Lane::~Lane() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void Lane::Submit(std::function<void()> task) {
  {
    const std::lock_guard lock(mutex_);
    if (!thread_.joinable()) thread_ = std::thread([this] { Serve(); });
    tasks_.push_back(std::move(task));
  }
  changed_.notify_all();
}

void Lane::Drain() {
  if (const std::lock_guard lock(mutex_); !thread_.joinable()) return;
  const auto marker = std::make_shared<Work>();
  Submit([marker] { marker->Complete({}); });
  marker->Settle();
}

void Lane::Serve() {
  for (;;) {
    // It dies without the lock, as freeing a buffer may wait for the host's.
    std::function<void()> task;
    {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return closing_ || !tasks_.empty(); });
      if (tasks_.empty()) return;
      task = std::move(tasks_.front());
      tasks_.pop_front();
    }
    task();
  }
}

}  // namespace oneflow::distributed
