#pragma once

#include <concepts>
#include <cstdint>
#include <exception>
#include <initializer_list>
#include <string>
#include <string_view>

namespace oneflow {

// The Python exception type that an Error becomes.
enum class ErrorKind : uint8_t {
  kRuntime,
  kValue,
  kType,
  kIndex,
  kNotImplemented,
  kOutOfMemory,
  kTracing,
  kLinAlg
};

// Messages leave out the op's name. Whoever knows what the user called (a binding, the autograd
// engine) adds it with SetOrigin, so a composite reports its own name and not that of a part.
class Error : public std::exception {
 public:
  Error(ErrorKind kind, std::string message) : kind_(kind), message_(std::move(message)) {}

  ErrorKind kind() const { return kind_; }
  const char* what() const noexcept override { return message_.c_str(); }
  // Prefixes "origin(): ", unless an origin is set already.
  void SetOrigin(std::string_view origin);
  // Appends a paragraph.
  void AddNote(std::string_view note) { (message_ += '\n') += note; }

 private:
  ErrorKind kind_;
  bool has_origin_ = false;
  std::string message_;
};

// A type joins in messages by overloading AppendTo.
void AppendTo(std::string& text, std::string_view value);
void AppendTo(std::string& text, double value);
void AppendInteger(std::string& text, int64_t value);
void AppendTo(std::string& text, std::integral auto value) {
  AppendInteger(text, static_cast<int64_t>(value));
}

// A borrowed value that is formatted only if the message is needed.
class MessagePart {
 public:
  MessagePart(const char* literal);
  template <class T>
    requires(!std::is_array_v<T> && !std::is_pointer_v<T>)
  MessagePart(const T& value)
      : value_(&value), append_([](std::string& text, const void* erased) {
          AppendTo(text, *static_cast<const T*>(erased));
        }) {}

  void Write(std::string& text) const { append_(text, value_); }

 private:
  const void* value_;
  void (*append_)(std::string&, const void*);
};

std::string Join(std::initializer_list<MessagePart> parts);
[[noreturn, gnu::cold]] void Throw(ErrorKind kind, std::initializer_list<MessagePart> parts);

template <ErrorKind kKind = ErrorKind::kRuntime, class... Parts>
[[noreturn]] void Fail(const Parts&... parts) {
  Throw(kKind, {MessagePart(parts)...});
}

template <ErrorKind kKind = ErrorKind::kRuntime, class... Parts>
[[gnu::always_inline]] inline void Require(bool holds, const Parts&... parts) {
  if (!holds) [[unlikely]] {
    Throw(kKind, {MessagePart(parts)...});
  }
}

inline constexpr ErrorKind kValueError = ErrorKind::kValue;
inline constexpr ErrorKind kTypeError = ErrorKind::kType;
inline constexpr ErrorKind kIndexError = ErrorKind::kIndex;
inline constexpr ErrorKind kNotImplementedError = ErrorKind::kNotImplemented;

}  // namespace oneflow
