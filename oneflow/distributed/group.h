#pragma once

#include <optional>

#include "oneflow/distributed/collectives.h"
#include "oneflow/distributed/waiting.h"

namespace oneflow::distributed {

// What a GroupId stands for. It lives as long as the process, and holds no connection.
struct Group {
  // This rank's position. Raises if it has none.
  int64_t Member() const;

  Dims ranks;
  uint64_t key = 0;                // The same on every member, and different for every group.
  std::optional<Seconds> timeout;  // Else the job's.
  bool through_host = false;       // Gloo moves its GPU tensors too.
};

const Group& FindGroup(GroupId id);
// A group whose collectives are ordered apart from those of any other with the same ranks. Members
// must make those with one list in the same order.
GroupId NewGroup(const Dims& ranks, std::optional<Seconds> timeout, bool through_host);

}  // namespace oneflow::distributed
