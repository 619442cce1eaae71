#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace oneflow {

// What the core needs from the language that embeds it. Without a host they do nothing.
//
// Note [The host lock]: tensor metadata and autograd graphs are guarded by the host's lock
// (Python's GIL). Only kernels run without it, on arguments that the interpreter has pinned.
struct HostCallbacks {
  // Releases the host lock, and returns what `relock` needs to take it back.
  void* (*unlock)() = [] { return static_cast<void*>(nullptr); };
  void (*relock)(void* token) = [](void*) {};
  // Add and drop a reference to a host object. Callable with or without the lock.
  void (*retain)(void* object) = [](void*) {};
  void (*release)(void* object) = [](void*) {};
  // Throws if the user has interrupted the program.
  void (*check_signals)() = [] {};
  // The user's call stack, as in a traceback.
  std::string (*describe_stack)() = [] { return std::string(); };
  // Loads the plugin for a type of device, or raises and says why it cannot.
  void (*load_backend)(std::string_view type) = [](std::string_view) {};
  // The innermost call that is the user's own, as "file:line".
  std::string (*user_line)() = [] { return std::string(); };
};

HostCallbacks& Host();

// Work on fewer elements than this ends sooner than another thread could use the lock.
inline constexpr int64_t kUnlockElements = 16384;

class HostUnlock {
 public:
  HostUnlock() : token_(Host().unlock()) {}
  HostUnlock(const HostUnlock&) = delete;
  HostUnlock& operator=(const HostUnlock&) = delete;
  ~HostUnlock() { Host().relock(token_); }

 private:
  void* token_;
};

}  // namespace oneflow
