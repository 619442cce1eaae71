#pragma once

#include <functional>
#include <memory>

#include "oneflow/device/allocator.h"
#include "oneflow/device/device.h"

namespace oneflow {

// A position in a stream. It is done once all the work queued before it is.
class Event {
 public:
  virtual ~Event() = default;
  virtual bool IsDone() const = 0;
  virtual void Sync() const = 0;
  // Both must be timed, and done.
  virtual double MillisecondsSince(const Event& start) const = 0;
};

// A stream context: an ordered queue of work on one device, with the library handles and the
// memory that its kernels use. Kernels themselves hold no state.
class Stream {
 public:
  virtual ~Stream() = default;

  virtual Device device() const = 0;
  // What the device's own API knows it as.
  virtual uintptr_t native_handle() const { return 0; }

  // Memory from here may be used by any work queued on this stream afterwards.
  virtual Allocator& allocator() = 0;

  virtual std::unique_ptr<Event> RecordEvent(bool timed) = 0;
  std::unique_ptr<Event> RecordEvent() { return RecordEvent(false); }
  // Holds back later work on this stream until the event is done.
  virtual void WaitEvent(const Event& event) = 0;
  // The same for all that `other` has queued so far.
  void WaitFor(Stream& other) {
    if (&other != this) WaitEvent(*other.RecordEvent());
  }
  // Calls `callback`, which must neither raise nor use a device, once the work queued so far is
  // done.
  virtual void AddCallback(std::function<void()> callback) = 0;
  virtual bool IsDone() = 0;
  virtual void Sync() = 0;

  // Queues a copy. Pinned memory must stay as it is until that has run.
  virtual void CopyBytes(void* to, const void* from, int64_t bytes) = 0;
  // Queues a copy of what host memory holds now.
  virtual void Upload(void* to, const void* from, int64_t bytes) { CopyBytes(to, from, bytes); }

  // A thread calls these around the time in which it runs this stream's kernels.
  virtual void SetUpThread() = 0;
  virtual void TearDownThread() = 0;
};

// Prepares the calling thread to run a stream's kernels.
class StreamThreadScope {
 public:
  explicit StreamThreadScope(Stream& stream) : stream_(stream) { stream_.SetUpThread(); }
  StreamThreadScope(const StreamThreadScope&) = delete;
  StreamThreadScope& operator=(const StreamThreadScope&) = delete;
  ~StreamThreadScope() { stream_.TearDownThread(); }

 private:
  Stream& stream_;
};

}  // namespace oneflow
