#include "oneflow/distributed/store_protocol.h"

#include <charconv>

#include "oneflow/base/error.h"
#include "oneflow/base/settings.h"

namespace oneflow::distributed {
namespace {

constexpr size_t kPrefix = 4;
constexpr size_t kMostFields = 4;

void AppendField(std::string& bytes, std::string_view field) {
  for (size_t i = 0; i < kPrefix; ++i) bytes += static_cast<char>(field.size() >> (8 * i));
  bytes += field;
}

size_t LengthAt(std::string_view bytes) {
  size_t length = 0;
  for (size_t i = 0; i < kPrefix; ++i) length |= size_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
  return length;
}

}  // namespace

std::string Encode(const Message& message) {
  std::string body;
  for (const std::string& field : message) AppendField(body, field);
  Require<kValueError>(body.size() <= kLargestMessage, "a store takes values of up to ",
                       kLargestValue, " bytes, but the request has ", body.size());
  std::string bytes;
  AppendField(bytes, body);
  return bytes;
}

std::optional<Message> TakeMessage(std::string& buffer, size_t limit) {
  if (buffer.size() < kPrefix) return std::nullopt;
  const size_t length = LengthAt(buffer);
  Require(length > 0 && length <= limit, "a message of ", length, " bytes");
  if (buffer.size() < kPrefix + length) return std::nullopt;
  Message message;
  for (auto rest = std::string_view(buffer).substr(kPrefix, length); !rest.empty();) {
    Require(message.size() < kMostFields && rest.size() >= kPrefix &&
                LengthAt(rest) <= rest.size() - kPrefix,
            "a malformed message");
    rest.remove_prefix(kPrefix + message.emplace_back(rest.substr(kPrefix, LengthAt(rest))).size());
  }
  buffer.erase(0, kPrefix + length);
  return message;
}

std::string JobToken() {
  std::string token(Environment("ONEFLOW_JOB_TOKEN"));
  Require<kValueError>(token.size() <= kLargestGreeting / 2, "ONEFLOW_JOB_TOKEN may have up to ",
                       kLargestGreeting / 2, " bytes, but has ", token.size());
  return token;
}

std::optional<int64_t> ParseInteger(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

}  // namespace oneflow::distributed
