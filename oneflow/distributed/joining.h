#pragma once

#include "oneflow/distributed/job_place.h"

// This process's way into a job, and out of it. Call these without the host lock.
namespace oneflow::distributed {

class Session;

// From JoinJob, or else from the environment. It connects to nothing.
JobPlace CurrentPlace();

// Joins the job that the environment describes, unless this process is in one.
std::shared_ptr<Session> JoinedSession();
// For init_process_group. It waits for all ranks.
void JoinJob(const JobPlace& place, const Rendezvous& rendezvous, Seconds timeout);
// Starts a store on a free port, for a job that this process is about to join as rank 0.
int ServeJob(const std::string& host);

// Waits for what has been started and sent, and raises if the job fails meanwhile. With a
// `failure`, which follows "rank 3 ", it instead fails the job.
void LeaveJob(const std::optional<std::string>& failure);
// At exit, after LeaveJob: keeps this process's store up while other ranks need it.
void AwaitOtherRanks();

// `joined` is called, with or without the host lock, whenever this process has joined a job.
void SetJoinObserver(void (*joined)());

}  // namespace oneflow::distributed
