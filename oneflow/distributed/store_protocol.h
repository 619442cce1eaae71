#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Note [The store's protocol]: a message is a list of byte strings. Each string, and then the
// whole, is prefixed with its length in four little-endian bytes. A client opens with kGreeting and
// its token. A request is a verb and its arguments; a reply is "ok" and results, or "error" and a
// text.
//
//   set key value             get key -> the value, if any      delete key -> "1" or "0"
//   append key value          add key number -> the sum         count -> the number of keys
//   swap key expected value -> the value that the key has now
//   will key value            appends when this connection ends
//   follow key                "news" and the value, then the same for each later append
namespace oneflow::distributed {

using Message = std::vector<std::string>;

inline constexpr std::string_view kGreeting = "oneflow-store-1";
inline constexpr size_t kLargestGreeting = 1024;
inline constexpr size_t kLargestValue = 16 << 20;
inline constexpr size_t kLargestMessage = 2 * kLargestValue + (1 << 16);

std::string Encode(const Message& message);
// Removes the first message from `buffer`, if it has all come. Raises if it is malformed, has more
// than `limit` bytes, or is empty.
std::optional<Message> TakeMessage(std::string& buffer, size_t limit);

// ONEFLOW_JOB_TOKEN; empty if that is not set.
std::string JobToken();

std::optional<int64_t> ParseInteger(std::string_view text);

}  // namespace oneflow::distributed
