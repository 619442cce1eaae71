#include "oneflow/distributed/global/watcher.h"

#include "oneflow/distributed/collectives.h"

namespace oneflow::global {
namespace {

constinit thread_local Watcher* watcher = nullptr;

}  // namespace

Watcher::Watcher() { watcher = this; }
Watcher::~Watcher() { watcher = nullptr; }

Watcher* Watcher::Active() { return watcher && Tracing() ? watcher : nullptr; }

Placement EveryRank(DeviceType type) {
  Placement all{type, {distributed::WorldSize()}};
  for (int64_t rank = 0; rank < all.mesh[0]; ++rank) all.ranks.push_back(rank);
  return all;
}

int64_t OwnPosition(const Placement& placement) {
  const Watcher* active = Watcher::Active();
  return active && active->defers ? -1 : placement.PositionOf(distributed::Rank());
}

}  // namespace oneflow::global
