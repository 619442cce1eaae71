#include "oneflow/base/error.h"

#include <array>
#include <charconv>

namespace oneflow {

void Error::SetOrigin(std::string_view origin) {
  if (has_origin_) return;
  has_origin_ = true;
  message_ = Join({origin, "(): ", message_});
}

void AppendTo(std::string& text, std::string_view value) { text += value; }

void AppendTo(std::string& text, double value) {
  std::array<char, 32> digits{};
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
}

void AppendInteger(std::string& text, int64_t value) { text += std::to_string(value); }

MessagePart::MessagePart(const char* literal)
    : value_(literal), append_([](std::string& text, const void* erased) {
        text += static_cast<const char*>(erased);
      }) {}

std::string Join(std::initializer_list<MessagePart> parts) {
  std::string text;
  for (const MessagePart& part : parts) part.Write(text);
  return text;
}

void Throw(ErrorKind kind, std::initializer_list<MessagePart> parts) {
  throw Error(kind, Join(parts));
}

}  // namespace oneflow
