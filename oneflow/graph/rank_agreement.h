#pragma once

#include <span>
#include <vector>

#include "oneflow/device/generator.h"

// What the ranks that run one graph on global tensors must settle between them.
namespace oneflow::graph {

// Every rank of the job must ask.
bool HoldsOnAllRanks(bool holds);

// While one lives, these generators have rank 0's state. Each then gets its own back, moved on by
// as many draws, so ranks that were seeded apart stay so.
class SharedDraws {
 public:
  explicit SharedDraws(std::span<const Ref<Generator>> generators);
  SharedDraws(const SharedDraws&) = delete;
  SharedDraws& operator=(const SharedDraws&) = delete;
  ~SharedDraws();

 private:
  struct States {
    RandomKey own;
    RandomKey shared;
  };

  std::span<const Ref<Generator>> generators_;
  std::vector<States> states_;
};

}  // namespace oneflow::graph
