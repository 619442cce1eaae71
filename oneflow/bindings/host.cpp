#include "oneflow/bindings/host.h"

#include <Python.h>
#include <unistd.h>

#include <atomic>

#include "oneflow/base/host.h"
#include "oneflow/bindings/object.h"

namespace oneflow::python {
namespace {

// PyGILState_Check says yes to everyone once the interpreter is gone.
std::atomic<bool> interpreter_is_gone{false};

bool HoldsGil() {
  return !interpreter_is_gone.load(std::memory_order_relaxed) && PyGILState_Check() != 0;
}

// During shutdown the GIL is not to be had, and the process is about to free everything anyway.
[[gnu::cold]] void TakingGil(void (*change)(PyObject*), void* object) {
  if (!Py_IsInitialized()) return;
  ParkingIfEnded([&] {
    const PyGILState_STATE state = PyGILState_Ensure();
    change(static_cast<PyObject*>(object));
    PyGILState_Release(state);
  });
}

void Retain(void* object) {
  if (HoldsGil()) {
    Py_INCREF(static_cast<PyObject*>(object));
  } else {
    TakingGil(Py_IncRef, object);
  }
}

void Release(void* object) {
  if (HoldsGil()) {
    // A finalizer may give the GIL up.
    ParkingIfEnded([&] { Py_DECREF(static_cast<PyObject*>(object)); });
  } else {
    TakingGil(Py_DecRef, object);
  }
}

void* Unlock() { return HoldsGil() ? PyEval_SaveThread() : nullptr; }

void Relock(void* token) {
  if (token) ParkingIfEnded([&] { PyEval_RestoreThread(static_cast<PyThreadState*>(token)); });
}

void CheckSignals() {
  if (HoldsGil()) Check(PyErr_CheckSignals());
}

std::string DescribeStack() {
  if (!HoldsGil()) return {};
  const Object traceback = Own(PyImport_ImportModule("traceback"));
  const Object lines = Call(Attribute(traceback.get(), "format_stack").get(), Tuple({}).get());
  const Object text = Own(PyUnicode_Join(Own(PyUnicode_FromString("")).get(), lines.get()));
  return PyBytes_AS_STRING(Own(PyUnicode_AsEncodedString(text.get(), "utf-8", "replace")).get());
}

}  // namespace

void ParkThread() {
  for (;;) pause();
}

void InstallHost() {
  Py_AtExit([] { interpreter_is_gone = true; });
  Host() = {Unlock, Relock, Retain, Release, CheckSignals, DescribeStack};
}

}  // namespace oneflow::python
