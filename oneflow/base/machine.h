#pragma once

#include <cstdint>
#include <string>

namespace oneflow {

// What this process may use of the machine, with its container's limits applied. `root` stands in
// for "/" when reading /proc and /sys.

// Physical cores in the affinity mask, capped by the cgroup's CPU quota.
int64_t UsableCores(const std::string& root = "");

// The bytes that can still be touched without the kernel killing a process to supply them.
int64_t AvailableMemory(const std::string& root = "");

// The bytes of anonymous memory that this process has touched, in RAM or swapped out.
int64_t ResidentMemory(const std::string& root = "");

}  // namespace oneflow
