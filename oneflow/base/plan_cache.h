#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "oneflow/base/fork_safe_mutex.h"

namespace oneflow {

// Keeps the most recently used plans, so that memory stays bounded when shapes keep changing.
template <class Key, class Plan>
class PlanCache {
 public:
  explicit PlanCache(size_t capacity) : capacity_(capacity) {}

  // `make` runs without the lock, and returns a std::shared_ptr that may be null.
  std::shared_ptr<const Plan> Get(const Key& key, const auto& make) {
    std::unique_lock lock(mutex_);
    auto found = index_.find(key);
    if (found == index_.end()) {
      lock.unlock();
      std::shared_ptr<const Plan> plan = make();
      lock.lock();
      found = Insert(key, std::move(plan));
    }
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->second;
  }

 private:
  using Entries = std::list<std::pair<Key, std::shared_ptr<const Plan>>>;
  using Index = std::map<Key, typename Entries::iterator>;

  typename Index::iterator Insert(const Key& key, std::shared_ptr<const Plan> plan) {
    if (const auto found = index_.find(key); found != index_.end()) return found;
    if (entries_.size() == capacity_) {
      index_.erase(entries_.back().first);
      entries_.pop_back();
    }
    entries_.emplace_front(key, std::move(plan));
    return index_.emplace(key, entries_.begin()).first;
  }

  size_t capacity_;
  std::mutex& mutex_ = NewForkSafeMutex();
  Entries entries_;
  Index index_;
};

}  // namespace oneflow
