#include "oneflow/base/fork_safe_mutex.h"

#include <pthread.h>

#include <deque>

namespace oneflow {
namespace {

struct Registry {
  std::mutex guard;
  std::deque<std::mutex> mutexes;
};

Registry& TheRegistry();

void LockAll() {
  TheRegistry().guard.lock();
  for (std::mutex& mutex : TheRegistry().mutexes) mutex.lock();
}

void UnlockAll() {
  for (std::mutex& mutex : TheRegistry().mutexes) mutex.unlock();
  TheRegistry().guard.unlock();
}

Registry& TheRegistry() {
  static Registry* const registry = [] {
    pthread_atfork(LockAll, UnlockAll, UnlockAll);
    return new Registry;
  }();
  return *registry;
}

}  // namespace

std::mutex& NewForkSafeMutex() {
  const std::lock_guard lock(TheRegistry().guard);
  return TheRegistry().mutexes.emplace_back();
}

}  // namespace oneflow
