#include "oneflow/device/profiler.h"

#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "oneflow/base/error.h"

namespace oneflow::profiler {

std::atomic<bool> is_on{false};

namespace {

struct TimedWork {
  size_t record;
  Stream* stream;
  std::unique_ptr<Event> before;
  std::unique_ptr<Event> after;
};

struct Session {
  int32_t Intern(std::string_view text) {
    if (text.empty()) return 0;
    return texts.try_emplace(std::string(text), static_cast<int32_t>(texts.size() + 1))
        .first->second;
  }

  // Null if it began before recording did, or there is no room.
  Record* Add(Kind kind, int64_t from, int64_t to) {
    static constinit thread_local int32_t thread = 0;
    if (from < start) return nullptr;
    if (std::ssize(records) >= options.most_records) {
      ++dropped;
      return nullptr;
    }
    if (thread == 0) thread = gettid();
    return &records.emplace_back(Record{.kind = kind, .thread = thread, .start = from, .end = to});
  }

  Options options;
  int64_t start = Now();
  int64_t dropped = 0;
  std::deque<Record> records;  // Growing a vector would stall the op that happens to fill it.
  std::deque<TimedWork> timed;
  std::unordered_map<std::string, int32_t> texts;
};

struct Recorder {
  std::mutex mutex;
  std::unique_ptr<Session> session;
};

Recorder& TheRecorder() {
  static Recorder* recorder = [] {
    // Nobody could read a child's records. It leaks the parent's, whose events it must not touch.
    pthread_atfork(nullptr, nullptr, [] {
      is_on = false;
      recorder = new Recorder;
    });
    return new Recorder;
  }();
  return *recorder;
}

// Calls `write` if there is a session. Destructors record, so a lack of memory only loses a record.
void WithSession(const auto& write) noexcept {
  if (!IsOn()) return;
  Recorder& recorder = TheRecorder();
  const std::lock_guard lock(recorder.mutex);
  if (!recorder.session) return;
  try {
    write(*recorder.session);
  } catch (const std::bad_alloc&) {
    ++recorder.session->dropped;
  }
}

class CountedBuffer final : public Buffer {
 public:
  CountedBuffer(Ref<Buffer> inner, Device device, int64_t bytes)
      : Buffer(inner->data()), inner_(std::move(inner)), device_(device), bytes_(bytes) {
    Note(bytes_);
  }
  ~CountedBuffer() override { Note(-bytes_); }

  void NoteUse(Stream& stream) override { inner_->NoteUse(stream); }
  bool is_pinned() const override { return inner_->is_pinned(); }

 private:
  void Note(int64_t change) const {
    WithSession([&](Session& session) {
      if (born_ < session.start) return;
      const int64_t now = Now();
      if (Record* record = session.Add(Kind::kMemory, now, now)) {
        record->device = device_;
        record->bytes = change;
      }
    });
  }

  Ref<Buffer> inner_;
  Device device_;
  int64_t bytes_;
  int64_t born_ = Now();
};

// Puts the accelerators' times on the host's clock, by an event at the end of each stream.
void ResolveDeviceTimes(Session& session) {
  std::unordered_map<Stream*, std::pair<std::unique_ptr<Event>, int64_t>> ends;
  const auto nanoseconds = [](const Event& from, const Event& to) {
    return static_cast<int64_t>(to.MillisecondsSince(from) * 1e6);
  };
  for (const TimedWork& work : session.timed) {
    auto& [end, end_time] = ends[work.stream];
    if (!end) {
      end = work.stream->RecordEvent(true);
      end->Sync();
      end_time = Now();
    }
    Record& record = session.records[work.record];
    record.stream = work.stream->native_handle();
    record.device_start = end_time - nanoseconds(*work.before, *end);
    record.device_end = record.device_start + nanoseconds(*work.before, *work.after);
  }
}

}  // namespace

int64_t Now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void Start(const Options& options) {
  Recorder& recorder = TheRecorder();
  const std::lock_guard lock(recorder.mutex);
  Require(!recorder.session, "another profiler is recording, and only one can at a time");
  recorder.session = std::make_unique<Session>(Session{options});
  is_on = true;
}

Recording Stop() {
  std::unique_ptr<Session> session;
  {
    Recorder& recorder = TheRecorder();
    const std::lock_guard lock(recorder.mutex);
    is_on = false;
    session = std::move(recorder.session);
  }
  if (!session) return {};
  ResolveDeviceTimes(*session);
  Recording recording{{session->records.begin(), session->records.end()},
                      std::vector<std::string>(session->texts.size() + 1),
                      session->dropped};
  for (const auto& [text, index] : session->texts) recording.texts[index] = text;
  return recording;
}

Options CurrentOptions() {
  Options options;
  WithSession([&](const Session& session) {
    if (std::ssize(session.records) < session.options.most_records) options = session.options;
  });
  return options;
}

void AddRange(Kind kind, std::string_view name, int64_t start) {
  const int64_t end = Now();
  WithSession([&](Session& session) {
    if (Record* record = session.Add(kind, start, end)) record->name = session.Intern(name);
  });
}

Ref<Buffer> Counted(Ref<Buffer> buffer, Device device, int64_t bytes) {
  if (bytes == 0 || !CurrentOptions().memory) return buffer;
  return MakeRef<CountedBuffer>(std::move(buffer), device, bytes);
}

void Span::Follow(Stream& stream) {
  stream_ = &stream;
  if (!stream.device().is_cpu() && CurrentOptions().devices) before_ = stream.RecordEvent(true);
}

void Span::End() {
  if (before_) after_ = stream_->RecordEvent(true);
  end_ = Now();
}

Span::~Span() {
  const int64_t end = end_ > 0 ? end_ : Now();
  WithSession([&](Session& session) {
    Record* record = session.Add(kind_, start_, end);
    if (!record) return;
    if (stream_) record->device = stream_->device();
    record->name = session.Intern(name_);
    record->arguments = session.Intern(details.arguments);
    record->line = session.Intern(details.line);
    record->module = session.Intern(details.module);
    record->flops = details.flops;
    record->bytes = details.bytes;
    if (after_) {
      session.timed.push_back(
          {session.records.size() - 1, stream_, std::move(before_), std::move(after_)});
    }
  });
}

}  // namespace oneflow::profiler
