#include "oneflow/bindings/host.h"

#include <Python.h>
#include <frameobject.h>
#include <unistd.h>

#include <atomic>
#include <vector>

#include "oneflow/base/error.h"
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

// An object may own a tensor that owns an object, and so on, as after `x = from_dlpack(x)` in a
// loop. So past some depth the objects queue up, and the outermost call frees them.
void ReleaseLast(PyObject* object) {
  constexpr int kMostNested = 32;
  static constinit thread_local int depth = 0;
  static constinit thread_local std::vector<PyObject*>* waiting = nullptr;
  if (depth == kMostNested) {
    waiting->push_back(object);
    return;
  }
  std::vector<PyObject*> queue;
  if (depth++ == 0) waiting = &queue;
  Py_DECREF(object);
  while (!queue.empty()) {
    object = queue.back();
    queue.pop_back();
    Py_DECREF(object);
  }
  --depth;
}

void Release(void* object) {
  auto* const held = static_cast<PyObject*>(object);
  if (!HoldsGil()) {
    TakingGil(ReleaseLast, held);
  } else if (Py_REFCNT(held) > 1) {
    Py_DECREF(held);
  } else {
    // A finalizer may give the GIL up.
    ParkingIfEnded([&] { ReleaseLast(held); });
  }
}

void* Unlock() { return HoldsGil() ? PyEval_SaveThread() : nullptr; }

void Relock(void* token) {
  if (token) ParkingIfEnded([&] { PyEval_RestoreThread(static_cast<PyThreadState*>(token)); });
}

void CheckSignals() {
  if (HoldsGil()) {
    Check(PyErr_CheckSignals());
  } else if (gettid() == getpid() && Py_IsInitialized()) {
    // Only the main thread handles signals.
    const GilScope gil;
    Check(PyErr_CheckSignals());
  }
}

std::string DescribeStack() {
  if (!HoldsGil()) return {};
  const Object lines = Call(Import("traceback", "format_stack").get(), Tuple({}).get());
  const Object text = Own(PyUnicode_Join(Own(PyUnicode_FromString("")).get(), lines.get()));
  return PyBytes_AS_STRING(Own(PyUnicode_AsEncodedString(text.get(), "utf-8", "replace")).get());
}

void LoadBackend(std::string_view type) {
  if (!HoldsGil()) return;
  Call(Import(Join({"oneflow.", type, "._plugin"}).c_str(), "require").get(), Tuple({}).get());
}

std::string UserLine() {
  if (!HoldsGil()) return {};
  static PyObject* package = nullptr;
  if (!package) {
    const Object path = Import("oneflow", "__path__");
    package = Own(PyUnicode_FromFormat("%S/", Own(PySequence_GetItem(path.get(), 0)).get())).Leak();
  }
  auto* frame = reinterpret_cast<PyFrameObject*>(Py_XNewRef(PyEval_GetFrame()));
  while (frame) {
    const Object held = Own(reinterpret_cast<PyObject*>(frame));
    const Object code = Own(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
    PyObject* file = reinterpret_cast<PyCodeObject*>(code.get())->co_filename;
    if (Check(PyUnicode_Tailmatch(file, package, 0, PY_SSIZE_T_MAX, -1)) == 0) {
      const Object name = Own(PyUnicode_AsEncodedString(file, "utf-8", "replace"));
      return Join(
          {std::string_view(PyBytes_AS_STRING(name.get())), ":", PyFrame_GetLineNumber(frame)});
    }
    frame = PyFrame_GetBack(frame);
  }
  return {};
}

}  // namespace

void ParkThread() {
  for (;;) pause();
}

void InstallHost() {
  Py_AtExit([] { interpreter_is_gone = true; });
  Host() = {Unlock, Relock, Retain, Release, CheckSignals, DescribeStack, LoadBackend, UserLine};
}

}  // namespace oneflow::python
