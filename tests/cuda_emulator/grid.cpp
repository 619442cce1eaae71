#include "grid.h"

#include <emulated_device.h>
#include <emulator.h>

#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <vector>

#include "address_space.h"

// A fiber runs one thread after another until one of them must wait, and only then does another
// fiber take over. The first thread in order that can run always does, so that early warps get as
// far ahead as the barriers allow.
namespace oneflow::emulator {
namespace {

using boost::context::fiber;

constexpr size_t kStackBytes = 256 << 10;
constexpr int kMaxWarps = kMaxBlockThreads / warpSize;

class Block {
 public:
  void Shape(dim3 threads, size_t shared_bytes, const std::function<void()>& body) {
    body_ = &body;
    count_ = static_cast<int>(threads.x * threads.y * threads.z);
    reverse_ = TheOptions().reverse;
    for (unsigned id = 0; id < static_cast<unsigned>(count_); ++id) {
      threads_[id].index = {id % threads.x, id / threads.x % threads.y, id / threads.x / threads.y};
    }
    shared_bytes_ = shared_bytes;
    shared_ = shared_end_ - (shared_bytes + 15) / 16 * 16;
  }

  void Run() {
    std::fill(shared_, shared_end_, kPoison);
    started_ = finished_ = at_barrier_ = votes_ = 0;
    while (failure_.empty() && finished_ < count_) {
      if (ready_warps_ != 0) {
        Resume(TakeReady());
      } else if (started_ < count_) {
        Enter(TakeIdleFiber());
      } else if (std::ranges::any_of(waiting_, [](unsigned lanes) { return lanes != 0; })) {
        failure_ = "a shuffle or vote waits for a lane that has exited, or that waits elsewhere";
      } else {
        failure_ = "__syncthreads waits for a thread that has exited";
      }
    }
    if (failure_.empty() && std::any_of(shared_ + shared_bytes_, shared_end_,
                                        [](std::byte byte) { return byte != kPoison; })) {
      failure_ = "a kernel overran its shared memory";
    }
    if (failure_.empty()) return;
    for (Thread& thread : threads_) thread.suspended = {};
    waiting_ = ready_ = {};
    ready_warps_ = 0;
    throw std::runtime_error(std::exchange(failure_, {}) + ", in block " +
                             std::to_string(blockIdx.x));
  }

  int MeetBlock(bool vote) {
    votes_ += vote ? 1 : 0;
    if (++at_barrier_ == count_) {
      at_barrier_ = 0;
      tally_ = std::exchange(votes_, 0);
      for (int warp = 0; warp * warpSize < count_; ++warp) Wake(warp, LanesOf(warp));
    }
    Yield();
    return tally_;
  }

  Exchange MeetWarp(unsigned mask, uint64_t value, int source) {
    const int warp = current_ / warpSize;
    mask &= LanesOf(warp);
    if ((mask >> lane() & mask >> source & 1U) == 0) {
      throw std::runtime_error("a shuffle or vote involves a lane outside its mask or its block");
    }
    Thread& self = threads_[current_];
    self.mask = mask;
    self.value = value;
    self.source = source;
    waiting_[warp] |= 1U << lane();
    if ((waiting_[warp] & mask) == mask) CompleteExchange(warp, mask);
    Yield();
    return self.result;
  }

  int lane() const { return current_ % warpSize; }
  void* shared() const { return shared_; }

 private:
  struct Thread {
    uint3 index;
    fiber suspended;
    unsigned mask;
    int source;
    uint64_t value;
    Exchange result;
  };

  unsigned LanesOf(int warp) const { return ~0U >> std::max(0, (warp + 1) * warpSize - count_); }
  int First(unsigned bits) const {
    return reverse_ ? 31 - std::countl_zero(bits) : std::countr_zero(bits);
  }

  void Wake(int warp, unsigned lanes) {
    ready_[warp] |= lanes;
    ready_warps_ |= 1U << warp;
  }

  void CompleteExchange(int warp, unsigned mask) {
    Thread* const lanes = &threads_[static_cast<size_t>(warp) * warpSize];
    unsigned ballot = 0;
    for (unsigned rest = mask; rest != 0; rest &= rest - 1) {
      const Thread& thread = lanes[std::countr_zero(rest)];
      if (thread.mask != mask) return;  // It has another meeting first.
      ballot |= thread.value != 0 ? rest & -rest : 0;
    }
    for (unsigned rest = mask; rest != 0; rest &= rest - 1) {
      Thread& thread = lanes[std::countr_zero(rest)];
      thread.result = {lanes[thread.source].value, ballot};
    }
    waiting_[warp] &= ~mask;
    Wake(warp, mask);
  }

  int TakeReady() {
    const int warp = First(ready_warps_);
    const int lane = First(ready_[warp]);
    ready_[warp] &= ~(1U << lane);
    if (ready_[warp] == 0) ready_warps_ &= ~(1U << warp);
    return warp * warpSize + lane;
  }

  void MakeCurrent(int id) {
    current_ = id;
    threadIdx = threads_[id].index;
  }

  void Resume(int id) {
    MakeCurrent(id);
    Enter(std::move(threads_[id].suspended));
  }

  void Enter(fiber next) {
    fiber left = std::move(next).resume();
    if (current_ < 0) {
      idle_.push_back(std::move(left));
    } else {
      threads_[current_].suspended = std::move(left);
    }
  }

  void Yield() { scheduler_ = std::move(scheduler_).resume(); }

  void RunNewThreads() {
    try {
      while (started_ < count_ && ready_warps_ == 0) {
        MakeCurrent(reverse_ ? count_ - 1 - started_ : started_);
        ++started_;
        (*body_)();
        ++finished_;
      }
    } catch (const std::exception& error) {
      failure_ = error.what();
    }
    current_ = -1;
  }

  fiber TakeIdleFiber() {
    if (idle_.empty()) {
      return {std::allocator_arg, boost::context::protected_fixedsize_stack(kStackBytes),
              [this](fiber&& scheduler) -> fiber {
                for (scheduler_ = std::move(scheduler);; Yield()) RunNewThreads();
              }};
    }
    fiber taken = std::move(idle_.back());
    idle_.pop_back();
    return taken;
  }

  const std::function<void()>* body_ = nullptr;
  bool reverse_ = false;
  int count_ = 0;
  int started_ = 0;
  int finished_ = 0;
  int current_ = -1;
  int at_barrier_ = 0;
  int votes_ = 0;
  int tally_ = 0;
  std::array<Thread, kMaxBlockThreads> threads_{};
  // One bit for each lane.
  std::array<unsigned, kMaxWarps> waiting_{};
  std::array<unsigned, kMaxWarps> ready_{};
  unsigned ready_warps_ = 0;
  fiber scheduler_;
  std::vector<fiber> idle_;
  std::string failure_;
  std::byte* shared_end_ = MapSharedMemory(kMaxSharedBytes) + kMaxSharedBytes;
  std::byte* shared_ = nullptr;
  size_t shared_bytes_ = 0;
};

constinit Block* block = nullptr;

}  // namespace

void RunGrid(dim3 blocks, dim3 threads, size_t shared_bytes, const std::function<void()>& thread) {
  if (!block) block = new Block;
  gridDim = blocks;
  blockDim = threads;
  block->Shape(threads, shared_bytes, thread);
  const uint64_t count = uint64_t{blocks.x} * blocks.y * blocks.z;
  for (uint64_t step = 0; step < count; ++step) {
    const uint64_t id = TheOptions().reverse ? count - 1 - step : step;
    blockIdx = {static_cast<unsigned>(id % blocks.x),
                static_cast<unsigned>(id / blocks.x % blocks.y),
                static_cast<unsigned>(id / blocks.x / blocks.y)};
    block->Run();
  }
}

void* SharedBytes() { return block->shared(); }
int MeetBlock(bool vote) { return block->MeetBlock(vote); }
Exchange MeetWarp(unsigned mask, uint64_t value, int source) {
  return block->MeetWarp(mask, value, source);
}
int Lane() { return block->lane(); }

}  // namespace oneflow::emulator
