#include "oneflow/bindings/errors.h"

#include <cxxabi.h>

#include <array>
#include <new>
#include <stdexcept>

#include "oneflow/base/host.h"
#include "oneflow/bindings/host.h"
#include "oneflow/bindings/module.h"
#include "oneflow/distributed/waiting.h"

namespace oneflow::python {
namespace {

PyObject* out_of_memory_error = nullptr;
PyObject* tracing_error = nullptr;
PyObject* linalg_error = nullptr;
// By DistError::Cause.
std::array<PyObject*, 3> dist_errors{};

PyObject* TypeFor(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kValue:
      return PyExc_ValueError;
    case ErrorKind::kType:
      return PyExc_TypeError;
    case ErrorKind::kIndex:
      return PyExc_IndexError;
    case ErrorKind::kNotImplemented:
      return PyExc_NotImplementedError;
    case ErrorKind::kOutOfMemory:
      return out_of_memory_error;
    case ErrorKind::kTracing:
      return tracing_error;
    case ErrorKind::kLinAlg:
      return linalg_error;
    case ErrorKind::kRuntime:
      break;
  }
  return PyExc_RuntimeError;
}

void SetError(Error error, std::string_view origin) {
  error.SetOrigin(origin);
  // Unlike PyErr_SetString, this copes with bytes that are not UTF-8.
  PyErr_Format(TypeFor(error.kind()), "%s", error.what());
}

void Translate(std::string_view origin) {
  try {
    throw;
  } catch (const abi::__forced_unwind&) {
    ParkThread();  // See Note [Daemon threads].
  } catch (const PythonError& error) {
    error.Restore();
  } catch (const distributed::DistError& error) {
    // Its message says what was being done, and the binding's name is private.
    PyErr_Format(dist_errors[static_cast<int>(error.cause())], "%s", error.what());
  } catch (const Error& error) {
    SetError(error, origin);
  } catch (const std::bad_alloc&) {
    SetError({ErrorKind::kOutOfMemory, "out of memory"}, origin);
  } catch (const std::length_error&) {
    SetError({ErrorKind::kOutOfMemory, "out of memory: a list is too long to allocate"}, origin);
  } catch (const std::exception& error) {
    SetError({ErrorKind::kRuntime, error.what()}, origin);
  } catch (...) {
    SetError({ErrorKind::kRuntime, "an unknown C++ exception was thrown"}, origin);
  }
}

}  // namespace

PythonError::PythonError() {
  if (!PyErr_Occurred()) PyErr_SetString(PyExc_SystemError, "a call failed without an error");
  PyObject* type = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &exception_, &traceback);
  PyErr_NormalizeException(&type, &exception_, &traceback);
  if (traceback) PyException_SetTraceback(exception_, traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
}

PythonError::PythonError(const PythonError& other) noexcept
    : std::exception(other), exception_(other.exception_) {
  Host().retain(exception_);
}

PythonError::~PythonError() { Host().release(exception_); }

void PythonError::Restore() const {
  PyErr_Restore(Py_NewRef(Py_TYPE(exception_)), Py_NewRef(exception_),
                PyException_GetTraceback(exception_));
}

void ThrowPythonError() { throw PythonError(); }

void Raise(PyObject* type, const std::string& message) {
  PyErr_Format(type, "%s", message.c_str());
  ThrowPythonError();
}

void SetErrorFromException(std::string_view origin) {
  try {
    Translate(origin);
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();  // There was none left for the message.
  }
}

void DefineErrors(PyObject* module) {
  out_of_memory_error =
      Own(PyErr_NewExceptionWithDoc("oneflow.OutOfMemoryError",
                                    "A device cannot supply the memory that was asked for.",
                                    PyExc_RuntimeError, nullptr))
          .Leak();
  Export(module, "OutOfMemoryError", out_of_memory_error);
  // OneFlow programs expect an AssertionError from reading a lazy tensor.
  tracing_error = Own(PyErr_NewExceptionWithDoc(
                          "oneflow.TracingError",
                          "Code did what cannot be traced into a graph, such as reading a value.",
                          Tuple({PyExc_RuntimeError, PyExc_AssertionError}).get(), nullptr))
                      .Leak();
  Export(module, "TracingError", tracing_error);
  linalg_error =
      Own(PyErr_NewExceptionWithDoc("oneflow.linalg.LinAlgError",
                                    "A matrix does not have the factorization asked for.",
                                    PyExc_RuntimeError, nullptr))
          .Leak();
  Check(PyModule_AddObjectRef(module, "_LinAlgError", linalg_error));

  const auto define = [&](const char* name, const char* doc, PyObject* base) {
    Object type = Own(PyErr_NewExceptionWithDoc(Join({"oneflow.distributed.", name}).c_str(), doc,
                                                base, nullptr));
    Export(module, Join({"_", name}).c_str(), type.get());
    return type.Leak();
  };
  PyObject* const base = define("DistError", "Ranks could not work together.", PyExc_RuntimeError);
  dist_errors = {define("DistBackendError", "A collective or a message failed.", base),
                 define("DistNetworkError", "A port or a machine cannot be reached.", base),
                 define("DistStoreError", "A store refused, or was waited on in vain.", base)};
}

}  // namespace oneflow::python
