#include "oneflow/distributed/store_server.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <map>
#include <set>

#include "oneflow/distributed/socket.h"
#include "oneflow/distributed/store_protocol.h"

namespace oneflow::distributed {
namespace {

constexpr size_t kLargestContents = size_t{1} << 30;
constexpr size_t kEntryOverhead = 128;
constexpr size_t kMostFollowed = 8;
constexpr size_t kMostStrangers = 256;
constexpr Seconds kTimeToGreet{10};

struct Client {
  Socket socket;
  Deadline greeting{kTimeToGreet};
  bool admitted = false;
  bool gone = false;
  std::string input;
  std::string output;
  std::set<std::string> followed;
  Message will;
};

// Takes as long wherever the first difference is.
bool SameSecret(std::string_view secret, std::string_view given) {
  size_t difference = secret.size() ^ given.size();
  for (size_t i = 0; i < secret.size(); ++i)
    difference |= static_cast<uint8_t>(secret[i] ^ (i < given.size() ? given[i] : 0));
  return difference == 0;
}

}  // namespace

class StoreServer::Loop {
 public:
  explicit Loop(Socket listener) : listener_(std::move(listener)) {}
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop() {
    stopping_ = true;
    listener_.Shutdown();
    thread_.join();
  }

  int port() const { return listener_.port(); }

 private:
  void Run() {
    while (!stopping_) {
      try {
        Turn();
      } catch (const std::bad_alloc&) {
        std::this_thread::sleep_for(kTick);
      }
    }
  }

  void Turn() {
    std::vector<pollfd> entries{{listener_.descriptor(), POLLIN}};
    for (const Client& client : clients_) {
      const int events = POLLIN | (client.output.empty() ? 0 : POLLOUT);
      entries.push_back({client.socket.descriptor(), static_cast<int16_t>(events)});
    }
    poll(entries.data(), entries.size(), 10 * kTick.count());
    for (auto entry = entries.begin(); Client & client : clients_) {
      if (((++entry)->revents & ~POLLOUT) != 0) Hear(client);
      client.gone |= !client.admitted && client.greeting.has_passed();
      if (client.gone && !client.will.empty()) Answer(client, std::exchange(client.will, {}));
    }
    for (Client& client : clients_) {
      std::string_view pending = client.output;
      // One that cannot be written to may still have last words to read.
      if (!pending.empty() && !client.socket.WriteFrom(pending)) pending = {};
      client.output.erase(0, client.output.size() - pending.size());
    }
    std::erase_if(clients_,
                  [](const Client& client) { return client.gone && client.will.empty(); });
    if (entries[0].revents != 0) Accept();
  }

  void Accept() {
    Socket socket = listener_.Accept();
    if (!socket.is_open() || std::ranges::count(clients_, false, &Client::admitted) >=
                                 static_cast<int64_t>(kMostStrangers)) {
      const auto oldest = std::ranges::find(clients_, false, &Client::admitted);
      if (oldest != clients_.end()) {
        clients_.erase(oldest);
      } else if (!stopping_) {
        std::this_thread::sleep_for(kTick);  // Out of descriptors.
      }
    }
    if (socket.is_open()) clients_.push_back({std::move(socket)});
  }

  void Hear(Client& client) {
    try {
      client.gone |= !client.socket.ReadInto(client.input);
      while (!client.gone) {
        const std::optional<Message> request =
            TakeMessage(client.input, client.admitted ? kLargestMessage : kLargestGreeting);
        if (!request) break;
        Post(client, client.admitted ? Answer(client, *request) : Admit(client, *request));
      }
    } catch (const std::exception&) {
      client.gone = true;
    }
  }

  static void Post(Client& client, const Message& message) {
    client.gone |= client.output.size() > kLargestMessage;  // It does not read.
    if (!client.gone) client.output += Encode(message);
  }

  Message Admit(Client& client, const Message& greeting) const {
    Require(greeting.size() == 2 && greeting[0] == kGreeting, "not a greeting");
    client.admitted = SameSecret(token_, greeting[1]);
    if (client.admitted) return {"ok"};
    client.output = Encode({"error", "it belongs to a job with another ONEFLOW_JOB_TOKEN"});
    client.gone = true;
    return {};
  }

  Message Answer(Client& client, const Message& request) {
    try {
      Message reply{"ok"};
      if (std::optional<std::string> result = Execute(client, request))
        reply.push_back(std::move(*result));
      return reply;
    } catch (const Error& error) {
      return {"error", error.what()};
    }
  }

  std::optional<std::string> Execute(Client& client, const Message& request) {
    const auto is = [&](std::string_view verb, size_t arguments) {
      return request[0] == verb && request.size() == arguments + 1;
    };
    if (is("count", 0)) return std::to_string(values_.size());
    Require(request.size() > 1, "the request has no key");
    const std::string& key = request[1];
    const auto found = values_.find(key);
    const bool exists = found != values_.end();
    const std::string_view value = exists ? std::string_view(found->second) : "";
    if (is("get", 1)) return exists ? std::optional(found->second) : std::nullopt;
    if (is("delete", 1)) {
      if (!exists) return "0";
      bytes_ -= kEntryOverhead + key.size() + value.size();
      values_.erase(found);
      return "1";
    }
    if (is("add", 2)) {
      const std::optional<int64_t> amount = ParseInteger(request[2]);
      const std::optional<int64_t> before = exists ? ParseInteger(value) : 0;
      Require(amount && before, "the value is not an integer");
      return Write(key, 0, std::to_string(CheckedAdd(*before, *amount)));
    }
    if (is("swap", 3)) {
      if (value == request[2]) return Write(key, 0, request[3]);
      return exists ? found->second : request[2];
    }
    if (is("set", 2)) {
      Write(key, 0, request[2]);
    } else if (is("append", 2)) {
      Write(key, value.size(), request[2]);
      for (Client& each : clients_) {
        if (each.followed.contains(key)) Post(each, {"news", request[2]});
      }
    } else if (is("will", 2)) {
      client.will = {"append", key, request[2]};
    } else {
      Require(is("follow", 1) && client.followed.size() < kMostFollowed, "the request is invalid");
      client.followed.insert(key);
      if (exists) Post(client, {"news", found->second});
    }
    return std::nullopt;
  }

  // Keeps the first `kept` bytes of the value.
  const std::string& Write(const std::string& key, size_t kept, const std::string& rest) {
    const auto found = values_.find(key);
    const size_t others = found == values_.end() ? bytes_ + kEntryOverhead + key.size()
                                                 : bytes_ - found->second.size();
    const size_t size = kept + rest.size();
    Require(size <= kLargestValue, "a value may have up to ", kLargestValue, " bytes, but has ",
            size);
    Require(others + size <= kLargestContents, "it is full, at ", kLargestContents, " bytes");
    bytes_ = others + size;
    std::string& value = values_[key];
    if (kept == 0) std::string().swap(value);
    return value += rest;
  }

  Socket listener_;
  std::string token_ = JobToken();
  std::list<Client> clients_;
  std::map<std::string, std::string> values_;
  size_t bytes_ = 0;
  std::atomic<bool> stopping_ = false;
  std::thread thread_{[this] { Run(); }};
};

StoreServer::StoreServer(const std::string& host, int port)
    : loop_(std::make_unique<Loop>(Socket::Listen(host, port))),
      port_(loop_->port()),
      process_(getpid()) {}

StoreServer::~StoreServer() {
  // A forked child has no thread to stop.
  if (getpid() != process_) std::ignore = loop_.release();
}

}  // namespace oneflow::distributed
