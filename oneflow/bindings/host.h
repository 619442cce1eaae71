#pragma once

#include <Python.h>

namespace oneflow::python {

// Gives the core its HostCallbacks.
void InstallHost();

// Note [Daemon threads]: once the interpreter is shutting down, CPython ends any other thread that
// asks for the GIL by unwinding its stack. That would run destructors without the GIL, and abort at
// the first noexcept frame. So such a thread sleeps where it is until the process exits.
[[noreturn]] void ParkThread();

// Runs `step`, which may wait for the GIL and throws nothing.
template <class Step>
void ParkingIfEnded(const Step& step) {
  struct Sentry {
    bool returned = false;
    ~Sentry() {
      if (!returned) ParkThread();
    }
  } sentry;
  step();
  sentry.returned = true;
}

// Holds the GIL, on a thread of Python's that may have given it up.
class GilScope {
 public:
  GilScope() {
    ParkingIfEnded([&] { state_ = PyGILState_Ensure(); });
  }
  GilScope(const GilScope&) = delete;
  GilScope& operator=(const GilScope&) = delete;
  ~GilScope() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_{};
};

}  // namespace oneflow::python
