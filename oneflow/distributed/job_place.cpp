#include "oneflow/distributed/job_place.h"

#include <cstdlib>

#include "oneflow/base/settings.h"
#include "oneflow/distributed/store_protocol.h"

namespace oneflow::distributed {
namespace {

constexpr int64_t kMostRanks = 1 << 16;
constexpr int kDefaultPort = 29500;

// The variables that one kind of launcher sets.
struct Names {
  const char* world_size;
  const char* rank;
  const char* local_rank;
  const char* local_size;
  const char* machines;
};

// Slurm comes last, since the others may run inside it. Only `srun` makes a step, and so a job.
constexpr Names kLaunchers[] = {
    {"WORLD_SIZE", "RANK", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_WORLD_SIZE"},
    {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE", nullptr},
    {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_LOCALID", nullptr, "SLURM_STEP_NUM_NODES"},
};

// Negative if it is not set, or the launcher has no such variable.
int64_t Number(const char* name) {
  const std::string_view text = name ? Environment(name) : "";
  if (text.empty()) return -1;
  const std::optional<int64_t> value = ParseInteger(text);
  Require<kValueError>(value.has_value(), "the environment variable ", name,
                       " must be an integer, but is '", text, "'");
  return *value;
}

const Names& LauncherNames() {
  for (const Names& names : kLaunchers) {
    if (!Environment(names.world_size).empty()) return names;
  }
  return kLaunchers[0];
}

// "gpu03" of "gpu[03-05,09],cpu1".
std::string FirstHost(std::string_view list) {
  std::string host;
  while (!list.empty() && list[0] != ',') {
    if (list[0] == '[') {
      host += list.substr(1, list.find_first_of(",-]") - 1);
      list.remove_prefix(std::min(list.find(']'), list.size() - 1));
    } else {
      host += list[0];
    }
    list.remove_prefix(1);
  }
  return host;
}

}  // namespace

JobPlace PlaceFromEnvironment(int64_t rank, int64_t world_size) {
  const Names& names = LauncherNames();
  const int64_t launched_size = Number(names.world_size);
  if (rank < 0) rank = Number(names.rank);
  if (world_size < 0) world_size = launched_size;
  Require<kValueError>(world_size >= 0 || rank <= 0, "the rank is ", rank,
                       ", but the environment variable ", names.world_size, " is not set");
  Require<kValueError>(rank >= 0 || world_size <= 1, "the world size is ", world_size,
                       ", but the environment variable ", names.rank, " is not set");
  JobPlace place{std::max<int64_t>(rank, 0), world_size < 0 ? 1 : world_size};
  Require<kValueError>(place.rank < place.world_size && place.world_size <= kMostRanks,
                       "expected a rank below the world size, and a world size of up to ",
                       kMostRanks, ", but they are ", place.rank, " and ", place.world_size);
  const int64_t local_size = Number(names.local_size);
  place.local_rank = Number(names.local_rank);
  if (place.local_rank < 0)
    place.local_rank = local_size > 0 ? place.rank % local_size : place.rank;
  if (launched_size == place.world_size) {
    place.machines = std::max<int64_t>(Number(names.machines), 0);
    if (place.machines == 0 && local_size > 0) place.machines = CeilDiv(launched_size, local_size);
  }
  return place;
}

Rendezvous RendezvousFromEnvironment(const JobPlace& place) {
  std::string host(Environment("MASTER_ADDR"));
  if (host.empty()) host = FirstHost(Environment("SLURM_STEP_NODELIST"));
  Require<kValueError>(!host.empty() || place.machines <= 1, "the job runs on ", place.machines,
                       " machines, so MASTER_ADDR must name that of rank 0");
  int64_t port = Number("MASTER_PORT");
  Require<kValueError>(Environment("MASTER_PORT").empty() || (port > 0 && port <= UINT16_MAX),
                       "MASTER_PORT must be from 1 to 65535, but is ", port);
  if (port < 0) {
    // Slurm's jobs may share a machine.
    const int64_t job = Number("SLURM_JOB_ID");
    port = job < 0 ? kDefaultPort : 20000 + (job % 9000 * 16 + Number("SLURM_STEP_ID") + 1) % 9000;
  } else if (Environment("TORCHELASTIC_USE_AGENT_STORE") == "True") {
    port += port < UINT16_MAX ? 1 : -1;  // torchrun keeps the port for a store of its own.
  }
  return {host.empty() ? "127.0.0.1" : host, static_cast<int>(port)};
}

int64_t LaunchedLocalRank() {
  return std::max<int64_t>(ParseInteger(Environment(LauncherNames().local_rank)).value_or(0), 0);
}

bool LauncherServes(int port) { return Number("ONEFLOW_LAUNCHER_PORT") == port; }

int64_t RestartCount() { return std::max<int64_t>(Number("ONEFLOW_RESTART_COUNT"), 0); }

Seconds DefaultTimeout() {
  const std::string text(Environment("ONEFLOW_DIST_TIMEOUT"));
  if (text.empty()) return std::chrono::minutes(30);
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  Require<kValueError>(*end == '\0' && seconds > 0,
                       "ONEFLOW_DIST_TIMEOUT must be a positive number of seconds, but is '", text,
                       "'");
  return Seconds(seconds);
}

}  // namespace oneflow::distributed
