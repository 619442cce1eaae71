#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "oneflow/base/function_ref.h"
#include "oneflow/base/shape.h"
#include "oneflow/device/stream.h"

// Note [Waiting for ranks]: a wait runs without the host lock, and wakes at least once a tick to
// look for Ctrl-C, for its deadline, and for a failure elsewhere in the job.
namespace oneflow::distributed {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

inline constexpr std::chrono::milliseconds kTick{100};
inline constexpr Seconds kForever = Seconds::max();

// A failure that is not the caller's own mistake.
class DistError : public Error {
 public:
  enum class Cause : uint8_t { kBackend, kNetwork, kStore };

  DistError(Cause cause, std::string message)
      : Error(ErrorKind::kRuntime, std::move(message)), cause_(cause) {}
  Cause cause() const { return cause_; }

 private:
  Cause cause_;
};

template <DistError::Cause kCause = DistError::Cause::kBackend, class... Parts>
[[noreturn]] void FailDist(const Parts&... parts) {
  throw DistError(kCause, Join({MessagePart(parts)...}));
}

class Deadline {
 public:
  explicit Deadline(Seconds limit) : limit_(limit) {}
  bool has_passed() const { return Seconds(Clock::now() - start_) >= limit_; }
  Seconds limit() const { return limit_; }

 private:
  Clock::time_point start_ = Clock::now();
  Seconds limit_;
};

// "30 s".
void AppendTo(std::string& text, const Deadline& deadline);
// "rank 1", or "ranks 1, 2".
std::string NameRanks(const Dims& ranks);
// "gave up after 30 s of waiting for rank 1 in `what`".
std::string DescribeTimeout(const Deadline& deadline, const Dims& missing, std::string_view what);

// Waits with `lock` held until `done`, or else until `give_up`, which is called without it and may
// raise. Returns whether it is done.
bool Await(std::unique_lock<std::mutex>& lock, std::condition_variable& changed,
           FunctionRef<bool()> done, FunctionRef<bool()> give_up);
// The same for what nothing announces. It asks less and less often.
bool Poll(FunctionRef<bool()> done, FunctionRef<bool()> give_up);

// Communication that goes on in the background. It ends by its own deadline.
class Work {
 public:
  struct Outcome {
    std::exception_ptr error;
    // For work that is only queued: where it ends.
    std::shared_ptr<Event> event;
    Device device;
    int64_t source = -1;  // Of a message.
  };

  void Complete(Outcome outcome);
  // With what `body` returns or raises.
  void CompleteWith(FunctionRef<Outcome()> body);

  bool is_complete();
  // Returns whether it is complete, and raises only for Ctrl-C.
  bool Settle(Seconds limit = kForever);
  // Raises what the work did, or makes the current stream wait for it.
  const Outcome& Wait();
  // Whether the device has run it too.
  bool IsDone();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool complete_ = false;
  Outcome outcome_;
};

// Runs tasks, which must not raise, in order on a thread that starts with the first.
class Lane {
 public:
  Lane() = default;
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  // Runs those that are left.
  ~Lane();

  void Submit(std::function<void()> task);
  // Waits for those submitted so far.
  void Drain();

 private:
  void Serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace oneflow::distributed
