#pragma once

#include <exception>
#include <string>
#include <string_view>
#include <type_traits>

#include "oneflow/base/error.h"
#include "oneflow/bindings/object.h"

namespace oneflow::python {

// A Python exception, with its traceback, on its way through C++.
class PythonError : public std::exception {
 public:
  // Takes the error that is set.
  PythonError();
  PythonError(const PythonError& other) noexcept;
  PythonError& operator=(const PythonError&) = delete;
  ~PythonError() override;

  const char* what() const noexcept override { return "a Python exception was raised"; }
  bool Is(PyObject* type) const { return PyErr_GivenExceptionMatches(exception_, type) != 0; }
  void Restore() const;

 private:
  PyObject* exception_ = nullptr;
};

// For the exception types that ErrorKind lacks.
[[noreturn]] void Raise(PyObject* type, const std::string& message);

// In a catch block: sets the Python error for the exception being handled.
[[gnu::cold]] void SetErrorFromException(std::string_view origin);

// Wraps every entry from Python. An exception becomes CPython's failure value, null or -1.
template <class Body>
[[gnu::always_inline]] inline auto Guard(std::string_view origin, const Body& body)
    -> decltype(body()) {
  try {
    return body();
  } catch (...) {
    SetErrorFromException(origin);
  }
  if constexpr (std::is_pointer_v<decltype(body())>) {
    return nullptr;
  } else {
    return -1;
  }
}

}  // namespace oneflow::python
