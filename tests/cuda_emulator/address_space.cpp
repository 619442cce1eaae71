#include "address_space.h"

#include <emulator.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <map>
#include <string_view>
#include <utility>

namespace oneflow::emulator {
namespace {

constexpr size_t kGuardBytes = 64 << 10;
// Less than the real 256, so that small overruns reach the guard page too.
constexpr size_t kAlignment = 16;
constexpr int kShared = -4;
constexpr int kReadWrite = PROT_READ | PROT_WRITE;

size_t RoundUp(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

struct Mapping {
  int place;
  std::byte* data;
  size_t bytes;
  size_t mapped;  // Without the guard.
};

void OnFault(int signal, siginfo_t* info, void*);

struct Space {
  Space() {
    struct sigaction action{};
    action.sa_sigaction = OnFault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGSEGV, &action, &earlier_handler);
  }

  auto Find(const void* address) {
    auto after = mappings.upper_bound(static_cast<const std::byte*>(address));
    if (after == mappings.begin()) return mappings.end();
    --after;
    return address < after->first + after->second.mapped + kGuardBytes ? after : mappings.end();
  }

  std::map<std::byte*, Mapping, std::less<>> mappings;
  std::array<size_t, kMaxDevices> used{};
  unsigned open = 0;
  struct sigaction earlier_handler{};
};

Space& TheSpace() {
  static auto* const space = new Space;
  return *space;
}

constinit thread_local bool acts_as_device = false;

// Says why, and returns to fault again under the earlier handler.
void OnFault(int signal, siginfo_t* info, void*) {
  Space& space = TheSpace();
  std::string_view text =
      acts_as_device ? "emulator: a kernel used an address outside any allocation\n" : "";
  if (const auto found = space.Find(info->si_addr); found != space.mappings.end()) {
    if (found->second.place == kShared) {
      text = "emulator: a kernel overran its shared memory\n";
    } else if (info->si_addr >= found->first + found->second.mapped) {
      text = "emulator: an access past the end of an allocation\n";
    } else {
      text = acts_as_device ? "emulator: a kernel used the memory of another device\n"
                            : "emulator: the host dereferenced device memory\n";
    }
  }
  std::ignore = write(STDERR_FILENO, text.data(), text.size());
  sigaction(signal, &space.earlier_handler, nullptr);
  if (info->si_code <= 0) raise(signal);  // It was sent, and would not come again.
}

}  // namespace

void* Allocate(int place, size_t bytes) {
  Space& space = TheSpace();
  if (place >= 0 && bytes > TheOptions().memory_bytes - space.used[place]) return nullptr;
  if (bytes > size_t{1} << 36) return nullptr;
  const size_t mapped = RoundUp(bytes, getpagesize());
  void* const start = mmap(nullptr, mapped + kGuardBytes, PROT_NONE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  auto* const base = static_cast<std::byte*>(start);
  if (mprotect(base, mapped, kReadWrite) != 0) {
    munmap(base, mapped + kGuardBytes);
    return nullptr;
  }
  madvise(base, mapped, MADV_HUGEPAGE);
  if (!TheOptions().stub) std::fill_n(base, mapped, kPoison);
  if (place >= 0) {
    space.used[place] += bytes;
    mprotect(base, mapped, PROT_NONE);
  }
  return (space.mappings[base] = {place, base + mapped - RoundUp(bytes, kAlignment), bytes, mapped})
      .data;
}

bool Release(void* address, bool pinned) {
  Space& space = TheSpace();
  const auto found = space.Find(address);
  if (found == space.mappings.end() || found->second.data != address ||
      (found->second.place == kPinned) != pinned)
    return false;
  if (!pinned) space.used[found->second.place] -= found->second.bytes;
  munmap(found->first, found->second.mapped + kGuardBytes);
  space.mappings.erase(found);
  return true;
}

int PlaceOf(const void* address, size_t bytes) {
  const auto found = TheSpace().Find(address);
  if (found == TheSpace().mappings.end()) return address ? kPageable : kOutOfBounds;
  const Mapping& mapping = found->second;
  const auto offset = static_cast<size_t>(static_cast<const std::byte*>(address) - mapping.data);
  return offset <= mapping.bytes && bytes <= mapping.bytes - offset ? mapping.place : kOutOfBounds;
}

size_t BytesInUse(int device) { return TheSpace().used[device]; }

void OpenDevices(unsigned devices) {
  Space& space = TheSpace();
  acts_as_device = devices != 0;
  const unsigned changed = std::exchange(space.open, devices) ^ devices;
  if (changed == 0) return;
  for (const auto& [base, mapping] : space.mappings) {
    if (mapping.place < 0 || (changed >> mapping.place & 1U) == 0) continue;
    mprotect(base, mapping.mapped, (devices >> mapping.place & 1U) != 0 ? kReadWrite : PROT_NONE);
  }
}

std::byte* MapSharedMemory(size_t bytes) {
  return static_cast<std::byte*>(Allocate(kShared, bytes));
}

}  // namespace oneflow::emulator
