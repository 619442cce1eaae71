#include "oneflow/distributed/neighbours.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "oneflow/base/logging.h"
#include "oneflow/base/machine.h"
#include "oneflow/base/settings.h"
#include "oneflow/distributed/signature.h"

namespace oneflow::distributed {
namespace {

constexpr size_t kLine = 64;
// The rings of an inbox share this much, so that they stay in the cache.
constexpr size_t kInboxBytes = 1 << 20;
constexpr size_t kLeastRingBytes = 1 << 17;
// The reader can start on one stride while the next is written.
constexpr size_t kStrideBytes = 1 << 16;
// About what it takes to fall asleep and be woken.
constexpr std::chrono::microseconds kSpin{50};

// What another member needs to open an inbox, and to be sure that it is the right one.
struct Offer {
  uint64_t machine = 0;  // 0: there is no inbox.
  int64_t process = 0;
  int64_t descriptor = 0;
  uint64_t inode = 0;
  uint64_t nonce = 0;  // Clones of a virtual machine can agree on all the rest.
};

struct Doorway {
  alignas(kLine) uint64_t nonce;
  std::atomic<uint32_t> asleep;
};

// Its bytes follow it. Both counts only grow, in whole lines.
struct Ring {
  alignas(kLine) std::atomic<uint64_t> written;
  alignas(kLine) std::atomic<uint64_t> read;
};

struct File {
  explicit File(int descriptor) : descriptor(descriptor) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    if (descriptor >= 0) close(descriptor);
  }

  int descriptor;
};

uint64_t InodeAt(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

// Ranks with networks of their own count as machines of their own. 0 if sharing is off.
uint64_t ThisMachine() {
  if (Environment("ONEFLOW_DIST_SHARED_MEMORY") == "0") return 0;
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return Digest(Join({boot, " ", InodeAt("/proc/self/ns/net"), " ", InodeAt("/proc/self/ns/pid")}));
}

template <class T>
std::vector<T> Swap(Links& links, const Dims& ranks, size_t member, uint64_t slot,
                    const Purpose& purpose, std::vector<T> sent) {
  std::vector<T> received(ranks.size());
  std::vector<Transfer> transfers;
  for (const Transfer::Direction direction : {Transfer::kReceive, Transfer::kSend}) {
    for (size_t i = 0; i < ranks.size(); ++i) {
      T& value = direction == Transfer::kSend ? sent[i] : received[i];
      if (i != member)
        transfers.push_back(
            {direction, ranks[i], slot, std::as_writable_bytes(std::span(&value, 1))});
    }
  }
  links.Run(transfers, purpose);
  return received;
}

}  // namespace

// A Doorway, then a Ring for each member. Only the rings that are claimed take memory.
class Neighbours::Inbox {
 public:
  // These two return null if they cannot.
  static std::unique_ptr<Inbox> Create(const File& file, size_t members, Offer& offer) {
    std::unique_ptr<Inbox> inbox(new Inbox(members));
    offer.process = getpid();
    offer.descriptor = file.descriptor;
    offer.inode = InodeAt(Join({"/proc/self/fd/", file.descriptor}));
    if (getrandom(&offer.nonce, sizeof(offer.nonce), GRND_NONBLOCK) < 0 ||
        ftruncate(file.descriptor, inbox->OffsetOf(members)) != 0 ||
        fallocate(file.descriptor, 0, 0, sizeof(Doorway)) != 0 || !inbox->Map(file)) {
      return nullptr;
    }
    inbox->doorway().nonce = offer.nonce;
    return inbox;
  }

  static std::unique_ptr<Inbox> Open(const Offer& offer, size_t members, size_t writer) {
    const std::string path = Join({"/proc/", offer.process, "/fd/", offer.descriptor});
    if (InodeAt(path) != offer.inode) return nullptr;
    const File file(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    std::unique_ptr<Inbox> inbox(new Inbox(members));
    uint64_t nonce = 0;
    // Claiming the ring now makes a lack of memory an error here, and not a signal later.
    const off_t start = inbox->OffsetOf(writer);
    if (pread(file.descriptor, &nonce, sizeof(nonce), 0) != sizeof(nonce) || nonce != offer.nonce ||
        fallocate(file.descriptor, 0, start, inbox->OffsetOf(writer + 1) - start) != 0 ||
        !inbox->Map(file)) {
      return nullptr;
    }
    return inbox;
  }

  Inbox(const Inbox&) = delete;
  Inbox& operator=(const Inbox&) = delete;
  ~Inbox() {
    if (memory_) munmap(memory_, OffsetOf(members_));
  }

  size_t capacity() const { return capacity_; }
  Ring& RingOf(size_t writer) const { return *reinterpret_cast<Ring*>(memory_ + OffsetOf(writer)); }

  // The owner announces its sleep before it looks at the rings a last time, and the others look for
  // the announcement after they change one, so no wake-up is lost.
  void Sleep(FunctionRef<bool()> can_go_on, Clock::duration limit) const {
    doorway().asleep = 1;
    const timespec time{0, std::chrono::nanoseconds(limit).count()};
    if (!can_go_on()) syscall(SYS_futex, &doorway().asleep, FUTEX_WAIT, 1, &time);
    doorway().asleep = 0;
  }
  void Wake() const {
    if (doorway().asleep != 0 && doorway().asleep.exchange(0) != 0)
      syscall(SYS_futex, &doorway().asleep, FUTEX_WAKE, 1);
  }

 private:
  explicit Inbox(size_t members)
      : members_(members),
        capacity_(std::max(kInboxBytes / (members - 1), kLeastRingBytes) / kLine * kLine) {}

  Doorway& doorway() const { return *reinterpret_cast<Doorway*>(memory_); }
  off_t OffsetOf(size_t writer) const {
    return static_cast<off_t>(sizeof(Doorway) + writer * (sizeof(Ring) + capacity_));
  }
  bool Map(const File& file) {
    void* memory =
        mmap(nullptr, OffsetOf(members_), PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor, 0);
    if (memory != MAP_FAILED) memory_ = static_cast<std::byte*>(memory);
    return memory_ != nullptr;
  }

  size_t members_;
  size_t capacity_;
  std::byte* memory_ = nullptr;
};

// A transfer on its way through a ring: a line that holds its length, then its bytes.
class Neighbours::Move {
 public:
  Move(const Neighbours& self, const Peer& peer, const Transfer& transfer)
      : self_(&self),
        peer_(&peer),
        sends_(transfer.direction == Transfer::kSend),
        ring_(sends_ ? &peer.inbox->RingOf(self.member_) : &self.inbox_->RingOf(peer.member)),
        left_(transfer.data) {}

  int64_t rank() const { return peer_->rank; }
  bool is_done() const { return has_begun_ && left_.empty(); }

  // The bytes that the ring lets it move now.
  size_t Room() const {
    const size_t filled = ring_->written - ring_->read;
    return sends_ ? peer_->inbox->capacity() - filled : filled;
  }

  // Returns whether it got any further.
  bool Advance() {
    size_t room = std::min(Room(), kStrideBytes);
    if (room == 0) return false;
    std::atomic<uint64_t>& count = sends_ ? ring_->written : ring_->read;
    uint64_t at = count;
    if (!std::exchange(has_begun_, true)) {
      uint64_t length = left_.size();
      room -= Copy(std::as_writable_bytes(std::span(&length, 1)), at);
      if (length > left_.size()) {
        self_->membership_.FailAndRaise(Join({"expects at most ", left_.size(), " bytes from rank ",
                                              rank(), ", but that rank sends it ", length}));
      }
      left_ = left_.first(length);
    }
    while (room > 0 && !left_.empty()) {
      const size_t capacity = peer_->inbox->capacity();
      const size_t length = std::min({room, left_.size(), capacity - at % capacity});
      room -= Copy(left_.first(length), at);
      left_ = left_.subspan(length);
    }
    count = at;
    peer_->inbox->Wake();
    return true;
  }

 private:
  // Returns the bytes of the ring that it took.
  size_t Copy(std::span<std::byte> data, uint64_t& at) const {
    std::byte* place = reinterpret_cast<std::byte*>(ring_ + 1) + at % peer_->inbox->capacity();
    std::memcpy(sends_ ? place : data.data(), sends_ ? data.data() : place, data.size());
    const size_t taken = (data.size() + kLine - 1) / kLine * kLine;
    at += taken;
    return taken;
  }

  const Neighbours* self_;
  const Peer* peer_;
  bool sends_;
  Ring* ring_;
  std::span<std::byte> left_;
  bool has_begun_ = false;
};

Neighbours::Neighbours(Links& links, const Dims& ranks, size_t member, uint64_t slot,
                       const Purpose& purpose)
    : membership_(links.membership()), member_(member) {
  const size_t members = ranks.size();
  Offer own{ThisMachine()};
  const File file(own.machine != 0 && members > 1 ? memfd_create("oneflow-inbox", MFD_CLOEXEC)
                                                  : -1);
  if (file.descriptor >= 0) inbox_ = Inbox::Create(file, members, own);
  if (!inbox_) own = {};
  const std::vector offers = Swap(links, ranks, member, slot, purpose, std::vector(members, own));

  std::vector<std::unique_ptr<Inbox>> inboxes(members);
  std::vector<uint8_t> opened(members);
  for (size_t i = 0; inbox_ && i < members; ++i) {
    if (offers[i].machine == own.machine) inboxes[i] = Inbox::Open(offers[i], members, member);
    opened[i] = inboxes[i] != nullptr;
  }
  const std::vector answers = Swap(links, ranks, member, slot, purpose, opened);
  Dims near;
  for (size_t i = 0; i < members; ++i) {
    if (!opened[i] || !answers[i]) continue;
    peers_.push_back({ranks[i], i, std::move(inboxes[i])});
    near.push_back(ranks[i]);
  }
  if (peers_.empty()) inbox_.reset();
  LogVerbose(1, {"in the group ", ranks, ", rank ", ranks[member], " shares memory with ", near});

  // Spinning would keep the awaited rank from its core.
  static const int64_t kCores = UsableCores();
  const JobPlace& place = membership_.place();
  const int64_t local_ranks = place.machines > 0 ? place.world_size / place.machines : 0;
  if (std::max(near.ssize() + 1, local_ranks) <= kCores) spin_ = kSpin;
}

Neighbours::~Neighbours() = default;

bool Neighbours::Has(int64_t rank) const {
  return std::ranges::find(peers_, rank, &Peer::rank) != peers_.end();
}

Dims Neighbours::Run(std::span<const Transfer> transfers, FunctionRef<bool(const Dims&)> give_up) {
  std::vector<Move> moves;
  moves.reserve(transfers.size());
  for (const Transfer& transfer : transfers) {
    const auto peer = std::ranges::find(peers_, transfer.peer, &Peer::rank);
    if (peer != peers_.end()) moves.emplace_back(*this, *peer, transfer);
  }
  const auto can_go_on = [&] {
    return std::ranges::any_of(moves, [](const Move& move) { return move.Room() > 0; });
  };
  Clock::time_point last_progress = Clock::now();
  Clock::time_point next_tick = last_progress + kTick;
  for (;;) {
    bool advanced = false;
    for (Move& move : moves) advanced |= move.Advance();
    std::erase_if(moves, [](const Move& move) { return move.is_done(); });
    if (moves.empty()) return {};
    const Clock::time_point now = Clock::now();
    if (advanced) last_progress = now;
    if (now >= next_tick) {
      Dims missing;
      for (const Move& move : moves) {
        if (std::ranges::count(missing, move.rank()) == 0) missing.push_back(move.rank());
      }
      if (give_up(missing)) return missing;
      next_tick = now + kTick;
    } else if (!advanced && now - last_progress >= spin_) {
      inbox_->Sleep(can_go_on, next_tick - now);
    }
  }
}

}  // namespace oneflow::distributed
