#include "oneflow/base/machine.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>

namespace oneflow {
namespace {

class Machine : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(root_.data()), nullptr);
    ASSERT_EQ(sched_getaffinity(0, sizeof(mask_), &mask_), 0);
  }
  void TearDown() override { std::filesystem::remove_all(root_); }

  void Write(const std::string& name, const char* text) const {
    const std::filesystem::path path = root_ + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text;
  }
  int64_t Cpus() const { return CPU_COUNT(&mask_); }

  std::string root_ = testing::TempDir() + "oneflow-machine-XXXXXX";
  cpu_set_t mask_{};
};

TEST_F(Machine, MissingFilesSetNoLimit) {
  EXPECT_EQ(UsableCores(root_), Cpus());
  EXPECT_EQ(AvailableMemory(root_), std::numeric_limits<int64_t>::max());
}

TEST_F(Machine, HardwareThreadsOfOneCoreCountOnce) {
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &mask_)) continue;
    Write("/sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list",
          "0-1023\n");
  }
  EXPECT_EQ(UsableCores(root_), 1);
}

TEST_F(Machine, UnifiedCpuQuotaRoundsUpAndIsInherited) {
  Write("/proc/self/cgroup", "0::/outer/inner\n");
  Write("/sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
  EXPECT_EQ(UsableCores(root_), Cpus());
  Write("/sys/fs/cgroup/outer/inner/cpu.max", "150000 100000\n");
  EXPECT_EQ(UsableCores(root_), std::min<int64_t>(Cpus(), 2));
  Write("/sys/fs/cgroup/outer/cpu.max", "20000 100000\n");
  EXPECT_EQ(UsableCores(root_), 1);
}

TEST_F(Machine, FirstVersionCpuQuotaComesFromTheCpuController) {
  Write("/proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/job\n");
  Write("/sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000\n");
  Write("/sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000\n");
  Write("/sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "-1\n");
  Write("/sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(UsableCores(root_), Cpus());
  Write("/sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "100000\n");
  EXPECT_EQ(UsableCores(root_), 1);
}

TEST_F(Machine, UnifiedMemoryLimitCountsOnlyAnonymousMemory) {
  Write("/proc/meminfo", "MemTotal: 900 kB\nMemAvailable: 100 kB\nSwapFree: 20 kB\n");
  Write("/proc/self/cgroup", "0::/outer/inner\n");
  Write("/sys/fs/cgroup/outer/inner/memory.max", "max\n");
  EXPECT_EQ(AvailableMemory(root_), 120 * 1024);
  Write("/sys/fs/cgroup/outer/memory.max", "50000\n");
  Write("/sys/fs/cgroup/outer/memory.stat", "file 30000\nanon_thp 1\nanon 8000\n");
  EXPECT_EQ(AvailableMemory(root_), 42000);
}

// In a container the mount's root is the process's own cgroup, whatever path /proc names.
TEST_F(Machine, FirstVersionMemoryLimitIsFoundAtTheMountsRoot) {
  Write("/proc/self/cgroup", "3:memory:/docker/0123\n");
  Write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "50000\n");
  Write("/sys/fs/cgroup/memory/memory.stat", "cache 30000\nrss 1\ntotal_rss 8000\n");
  EXPECT_EQ(AvailableMemory(root_), 42000);
}

TEST_F(Machine, ResidentMemoryIncludesSwap) {
  Write("/proc/self/status", "Name:\ttest\nRssAnon:\t 12 kB\nRssFile:\t 99 kB\nVmSwap:\t 3 kB\n");
  EXPECT_EQ(ResidentMemory(root_), 15 * 1024);
}

}  // namespace
}  // namespace oneflow
