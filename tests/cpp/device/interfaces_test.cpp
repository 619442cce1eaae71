#include <gtest/gtest.h>

#include <vector>

#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/base/settings.h"
#include "oneflow/device/backend.h"

namespace oneflow {
namespace {

// The "philox4x32 10" lines of Random123's tests/kat_vectors. The counter is the position and then
// the draw, and the key is the seed, each with its low word first.
TEST(Philox, GivesThePublishedAnswers) {
  using Words = std::array<uint32_t, 4>;
  EXPECT_EQ(Philox({0, 0}, 0), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(Philox({UINT64_MAX, UINT64_MAX}, UINT64_MAX),
            (Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(Philox({.seed = 0x299f31d0'a4093822, .draw = 0x03707344'13198a2e}, 0x85a308d3'243f6a88),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(Generator, ARestoredStateRepeatsItsDraws) {
  Generator generator(Device{}, 7);
  EXPECT_EQ(generator.Draw().draw, 0U);
  const RandomKey state = generator.state();
  generator.SetState({9, 9});
  generator.SetState(state);
  const RandomKey next = generator.Draw();
  EXPECT_EQ(next.seed, 7U);
  EXPECT_EQ(next.draw, 1U);
}

TEST(CpuStream, RunsWorkAsItIsQueued) {
  Stream& stream = CurrentStream(Device{});
  std::vector<int> order;
  stream.AddCallback([&] { order.push_back(1); });
  order.push_back(2);
  EXPECT_TRUE(stream.RecordEvent()->IsDone());
  stream.AddCallback([&] { order.push_back(3); });
  stream.Sync();
  EXPECT_EQ(order, (std::vector{1, 2, 3}));
}

TEST(CpuStream, WaitsForAnotherStreamsEvent) {
  struct PendingEvent final : Event {
    bool IsDone() const override { return done; }
    void Sync() const override { done = true; }
    double MillisecondsSince(const Event&) const override { return 0; }
    mutable bool done = false;
  };
  const PendingEvent event;
  CurrentStream(Device{}).WaitEvent(event);
  EXPECT_TRUE(event.IsDone());
}

TEST(CpuStream, LeavesOpenMpsThreadCountAsItFoundIt) {
  const int setting = NumThreads();
  const int foreign = cpu::AvailableThreads();
  SetNumThreads(foreign + 1);
  {
    const StreamThreadScope scope(CurrentStream(Device{}));
    EXPECT_EQ(cpu::AvailableThreads(), foreign + 1);
  }
  EXPECT_EQ(cpu::AvailableThreads(), foreign);
  SetNumThreads(setting);
}

}  // namespace
}  // namespace oneflow
