#pragma once

#include <string>

#include "oneflow/distributed/waiting.h"

namespace oneflow::distributed {

// Which of a job's processes this is.
struct JobPlace {
  int64_t rank = 0;
  int64_t world_size = 1;
  int64_t local_rank = 0;
  int64_t machines = 0;  // 0: unknown.
};

// Where they meet.
struct Rendezvous {
  std::string host;
  int port = 0;
};

// These read the variables of the launcher, Open MPI or Slurm, and raise if they are invalid.
// `rank` and `world_size` go before the variables, unless they are negative.
JobPlace PlaceFromEnvironment(int64_t rank = -1, int64_t world_size = -1);
Rendezvous RendezvousFromEnvironment(const JobPlace& place);
// 0 unless a launcher has given one.
int64_t LaunchedLocalRank();
// Whether the launcher runs the store on this port. Otherwise rank 0 does.
bool LauncherServes(int port);
// How often the launcher has started the job afresh.
int64_t RestartCount();
// ONEFLOW_DIST_TIMEOUT, or 30 minutes.
Seconds DefaultTimeout();

}  // namespace oneflow::distributed
