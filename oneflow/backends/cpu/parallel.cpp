#include "oneflow/backends/cpu/parallel.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <exception>

#include "oneflow/base/settings.h"

namespace oneflow::cpu {
namespace {

constinit thread_local int foreign_thread_count = 0;

// A child inherits the pool's bookkeeping but not its threads, and would wait for them for ever.
[[maybe_unused]] const int kForkHandler =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_hard); }, nullptr, nullptr);

}  // namespace

int AvailableThreads() { return omp_in_parallel() != 0 ? 1 : omp_get_max_threads(); }

void ParallelFor(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) {
  const int64_t parts =
      count < 2 * grain ? 1 : std::min<int64_t>(count / grain, AvailableThreads());
  if (parts == 1) {
    if (count > 0) body(0, count);
    return;
  }
  std::exception_ptr error;
  // The team keeps its full size, as libgomp ends and restarts threads whenever that changes.
#pragma omp parallel for schedule(static, 1)
  for (int64_t part = 0; part < parts; ++part) {
    const auto start = [&](int64_t index) {
      return count / parts * index + std::min(index, count % parts);
    };
    try {
      body(start(part), start(part + 1));
    } catch (...) {
#pragma omp critical(oneflow_parallel_error)
      error = std::current_exception();
    }
  }
  if (error) std::rethrow_exception(error);
}

void ClaimThreadCount() {
  // oneDNN and OpenBLAS wait for every thread that they ask for, so OpenMP must never give fewer.
  static const int limit = omp_get_max_active_levels() > 0 ? omp_get_thread_limit() : 1;
  static const bool is_dynamic = omp_get_dynamic() != 0;
  if (is_dynamic) omp_set_dynamic(0);
  const int wanted = std::min(NumThreads(), limit);
  const int found = omp_get_max_threads();
  if (found == wanted) return;
  foreign_thread_count = found;
  omp_set_num_threads(wanted);
}

void RestoreThreadCount() {
  if (foreign_thread_count == 0) return;
  omp_set_num_threads(foreign_thread_count);
  foreign_thread_count = 0;
}

}  // namespace oneflow::cpu
