#pragma once

#include "oneflow/graph/job.h"

namespace oneflow::graph {

// A job as it was traced, in the format of job.proto. Random ops lose their own generators.
std::string SaveJob(const Job& job);
// Raises a value error unless the bytes are a whole, valid job in a format that this build knows.
Job LoadJob(std::string_view bytes);

}  // namespace oneflow::graph
