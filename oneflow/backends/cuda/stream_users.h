#pragma once

#include <algorithm>
#include <vector>

#include "oneflow/backends/cuda/check.h"
#include "oneflow/base/error.h"
#include "oneflow/base/small_vector.h"
#include "oneflow/device/stream.h"

namespace oneflow::cuda {

// The streams that have queued work on a block of memory, other than one that owns it.
class StreamUsers {
 public:
  bool empty() const { return streams_.empty() && events_.empty(); }
  void Add(Stream& stream) {
    if (std::ranges::find(streams_, &stream) == streams_.end()) streams_.push_back(&stream);
  }

  // Marks the end of that work. False if the device can no longer say, as when the process ends.
  bool Close() noexcept {
    try {
      for (Stream* stream : streams_) events_.push_back(stream->RecordEvent());
    } catch (const std::exception&) {
      return false;
    }
    streams_.clear();
    return true;
  }

  bool AreDone() const {
    return std::ranges::all_of(events_, [](const auto& event) { return event->IsDone(); });
  }

 private:
  SmallVector<Stream*, 1> streams_;
  std::vector<std::unique_ptr<Event>> events_;
};

}  // namespace oneflow::cuda
