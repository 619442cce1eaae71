#pragma once

#include <mutex>

namespace oneflow {

// A mutex that is held across fork, so that the child never inherits it locked by a thread that
// it does not have. It lives as long as the process. Never take one while holding another.
std::mutex& NewForkSafeMutex();

}  // namespace oneflow
