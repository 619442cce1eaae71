#pragma once

#include <algorithm>

#include "oneflow/graph/job.h"

namespace oneflow::graph {

struct Address {
  int32_t region = 0;
  int64_t offset = 0;
};

struct DeviceBytes {
  int64_t ScratchFor(const Job& job) const {
    return CheckedAdd(arena, CheckedMul(step, job.lead + 1));
  }

  Device device;
  int64_t arena = 0;  // Scratch, for the length of a call.
  int64_t cache = 0;  // What the prologue keeps from call to call.
  int64_t step = 0;   // If the job has a lead: scratch for each micro-batch in flight.
};

// Memory comes in regions: the arena, the cache and the step's scratch of each device, then one for
// each input, output, state and constant, in that order.
struct MemoryPlan {
  enum Part : uint8_t { kArena, kCache, kStep, kParts };
  static int32_t RegionOf(size_t device, Part part) {
    return static_cast<int32_t>(kParts * device + part);
  }

  size_t IndexOf(Device device) const {
    return std::ranges::find(devices, device, &DeviceBytes::device) - devices.begin();
  }
  size_t first_input() const { return kParts * devices.size(); }

  std::vector<DeviceBytes> devices;
  std::vector<Address> places;  // Of each value.
};

// The addresses of one call.
struct Frame {
  std::vector<std::byte*> regions;
  // How far each input and output moves on from one micro-batch to the next, in bytes.
  std::vector<int64_t> advances;

  bool operator==(const Frame&) const = default;
};

// Values share memory unless they are alive together. The job must have passed RestoreInPlace.
MemoryPlan PlanMemory(const Job& job);

}  // namespace oneflow::graph
