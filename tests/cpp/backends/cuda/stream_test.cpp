#include <gtest/gtest.h>

#include <filesystem>
#include <vector>

#include "oneflow/device/accelerator.h"
#include "oneflow/device/plugin.h"

namespace oneflow {
namespace {

// The emulated device runs nothing until something waits for it.
TEST(CudaStream, RunsCallbacksInOrderAndAfterTheEventsThatItWaitsFor) {
  const std::filesystem::path plugin = std::filesystem::read_symlink("/proc/self/exe")
                                           .replace_filename("liboneflow_cuda_emulated.so");
  if (!std::filesystem::exists(plugin)) GTEST_SKIP() << "needs the emulated device";
  LoadPlugin(plugin);
  Accelerator& cuda = AcceleratorFor(DeviceType::kCuda);
  const Device device = ResolveDevice({DeviceType::kCuda});
  Stream& copy = cuda.StreamFor(device, StreamRole::kCopy);
  Stream& communication = cuda.StreamFor(device, StreamRole::kCommunication);
  EXPECT_EQ(&CurrentStream(device), &cuda.StreamFor(device, StreamRole::kCompute));

  std::vector<int> order;
  copy.AddCallback([&] { order.push_back(1); });
  communication.WaitFor(copy);
  communication.AddCallback([&] { order.push_back(2); });
  communication.AddCallback([&] { order.push_back(3); });
  EXPECT_TRUE(order.empty());
  communication.Sync();
  EXPECT_EQ(order, (std::vector{1, 2, 3}));
}

}  // namespace
}  // namespace oneflow
