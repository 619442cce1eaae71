#include "oneflow/distributed/group.h"

#include <algorithm>
#include <map>

#include "oneflow/base/fork_safe_mutex.h"
#include "oneflow/distributed/signature.h"

namespace oneflow::distributed {
namespace {

struct Registry {
  struct OfList {
    std::optional<GroupId> shared;
    int64_t others = 0;
  };

  GroupId Add(Group group, int64_t serial) {
    group.key = Digest(Join({group.ranks, serial}));
    groups.push_back(std::move(group));
    return std::ssize(groups) - 1;
  }

  std::mutex& mutex = NewForkSafeMutex();
  std::deque<Group> groups;
  std::map<std::vector<int64_t>, OfList> by_list;
};

Registry& TheRegistry() {
  static auto* const registry = new Registry;
  return *registry;
}

void RequireRanks(const Dims& ranks) {
  const int64_t size = WorldSize();
  Dims sorted = ranks;
  std::ranges::sort(sorted);
  Require<kValueError>(!sorted.empty() && sorted[0] >= 0 && sorted.back() < size &&
                           std::ranges::adjacent_find(sorted) == sorted.end(),
                       "a group needs different ranks from 0 to ", size - 1, ", but got ", ranks);
}

}  // namespace

int64_t Group::Member() const {
  const int64_t rank = Rank();
  const auto* const found = std::ranges::find(ranks, rank);
  Require<kValueError>(found != ranks.end(), "rank ", rank, " is not in the group ", ranks);
  return found - ranks.begin();
}

const Group& FindGroup(GroupId id) {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  Require<kValueError>(id >= 0 && id < std::ssize(registry.groups), "there is no group ", id);
  return registry.groups[id];
}

GroupId GroupOf(const Dims& ranks) {
  RequireRanks(ranks);
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  std::optional<GroupId>& id = registry.by_list[{ranks.begin(), ranks.end()}].shared;
  if (!id) id = registry.Add({ranks}, 0);
  return *id;
}

GroupId NewGroup(const Dims& ranks, std::optional<Seconds> timeout, bool through_host) {
  RequireRanks(ranks);
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  return registry.Add({ranks, 0, timeout, through_host},
                      ++registry.by_list[{ranks.begin(), ranks.end()}].others);
}

}  // namespace oneflow::distributed
