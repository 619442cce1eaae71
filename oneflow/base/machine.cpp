#include "oneflow/base/machine.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "oneflow/base/shape.h"

namespace oneflow {
namespace {

// The number at the start of the file, or after the word `key`. "max" is no number.
std::optional<int64_t> ReadNumber(const std::string& path, std::string_view key = "") {
  std::ifstream file(path);
  for (std::string word; !key.empty() && file >> word && word != key;) {
  }
  int64_t value = 0;
  return file >> value ? std::optional(value) : std::nullopt;
}

// The folders of this process's cgroup and of its ancestors, whose limits all apply: in the
// unified hierarchy, and in the first version's hierarchy for `controller`.
std::vector<std::string> CgroupFolders(const std::string& root, const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string id, names, path;
       std::getline(file, id, ':') && std::getline(file, names, ':') && std::getline(file, path);) {
    if (!names.empty() &&
        Join({",", names, ","}).find(Join({",", controller, ","})) == names.npos) {
      continue;
    }
    const std::string mount = Join({root, "/sys/fs/cgroup/", names.empty() ? "" : controller});
    for (size_t end = path.size(); end != path.npos; end = path.rfind('/')) {
      path.resize(end);
      folders.push_back(mount + path + "/");
    }
  }
  return folders;
}

int64_t PhysicalCores(const std::string& root) {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) != 0) return 1;
  // Hardware threads of one core share its vector units, and name the same first sibling.
  std::set<int64_t> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &mask)) continue;
    const std::string siblings =
        Join({root, "/sys/devices/system/cpu/cpu", cpu, "/topology/thread_siblings_list"});
    cores.insert(ReadNumber(siblings).value_or(cpu));
  }
  return std::ssize(cores);
}

}  // namespace

int64_t UsableCores(const std::string& root) {
  int64_t cores = PhysicalCores(root);
  for (const std::string& folder : CgroupFolders(root, "cpu")) {
    int64_t quota = 0;
    int64_t period = 0;
    if (!(std::ifstream(folder + "cpu.max") >> quota >> period)) {
      quota = ReadNumber(folder + "cpu.cfs_quota_us").value_or(0);
      period = ReadNumber(folder + "cpu.cfs_period_us").value_or(0);
    }
    if (quota > 0 && period > 0) cores = std::min(cores, CeilDiv(quota, period));
  }
  return std::max<int64_t>(cores, 1);
}

int64_t AvailableMemory(const std::string& root) {
  int64_t available = std::numeric_limits<int64_t>::max();
  const std::string meminfo = root + "/proc/meminfo";
  if (const auto kilobytes = ReadNumber(meminfo, "MemAvailable:")) {
    available = (*kilobytes + ReadNumber(meminfo, "SwapFree:").value_or(0)) * 1024;
  }
  for (const std::string& folder : CgroupFolders(root, "memory")) {
    auto limit = ReadNumber(folder + "memory.max");
    if (!limit) limit = ReadNumber(folder + "memory.limit_in_bytes");
    if (!limit) continue;
    // Cached files are dropped under pressure, so only anonymous memory counts as used.
    auto used = ReadNumber(folder + "memory.stat", "anon");
    if (!used) used = ReadNumber(folder + "memory.stat", "total_rss");
    available = std::min(available, *limit - used.value_or(0));
  }
  return available;
}

int64_t ResidentMemory(const std::string& root) {
  const std::string status = root + "/proc/self/status";
  const std::optional<int64_t> kilobytes = ReadNumber(status, "RssAnon:");
  if (!kilobytes) return std::numeric_limits<int64_t>::max();
  return (*kilobytes + ReadNumber(status, "VmSwap:").value_or(0)) * 1024;
}

}  // namespace oneflow
