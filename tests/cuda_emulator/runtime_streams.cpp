#include <algorithm>
#include <utility>

#include "runtime.h"

// The CUDA runtime's streams, events and graphs.

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
struct CUevent_st {
  using Time = std::chrono::steady_clock::time_point;

  int device;
  bool timed;
  oneflow::emulator::Point point;
  std::shared_ptr<Time> time;
  // Set if it was last recorded in a capture.
  std::shared_ptr<oneflow::emulator::Capture> capture;
  oneflow::emulator::Progress seen;
};

// The order of capture is one that the dependencies allow, and the only one that is tried.
struct CUgraph_st {
  std::shared_ptr<const std::vector<oneflow::emulator::Task>> tasks;
};

struct CUgraphExec_st : CUgraph_st {
  oneflow::emulator::Point last_run;
};

namespace oneflow::emulator {
namespace {

cudaError_t Await(Queues& queues, Lock& lock, Point point, Capture* capture, bool blocks) {
  if (capture)
    return SpoilCapture(*capture,
                        "something waited for, or asked about, work that is being captured");
  if (!blocks) return queues.Poll(point) ? queues.TakeFailure() : cudaErrorNotReady;
  ++TheCounters().syncs;
  queues.Reach(lock, point);
  return queues.TakeFailure();
}

cudaError_t AwaitStream(cudaStream_t stream, bool blocks) {
  return WithStream(stream, [&](Queues& queues, Lock& lock) {
    return Await(queues, lock, stream->End(), stream->capture.get(), blocks);
  });
}

cudaError_t AwaitEvent(cudaEvent_t event, bool blocks) {
  return WithQueues([&](Queues& queues, Lock& lock) {
    return Await(queues, lock, event->point, event->capture.get(), blocks);
  });
}

}  // namespace

cudaError_t SpoilCapture(Capture& capture, const std::string& why) {
  capture.spoilt = true;
  return Refuse(cudaErrorStreamCaptureUnsupported, why);
}

extern "C" {

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) {
  return WithQueues([&](Queues& queues, Lock&) {
    *stream = queues.NewStream(CurrentDevice());
    return cudaSuccess;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return AwaitStream(stream, true); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return AwaitStream(stream, false); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return AwaitEvent(event, true); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return AwaitEvent(event, false); }

cudaError_t cudaDeviceSynchronize() {
  ++TheCounters().syncs;
  return WithQueues([&](Queues& queues, Lock& lock) {
    for (cudaStream_t stream : queues.StreamsOf(CurrentDevice())) {
      if (stream->capture)
        return SpoilCapture(*stream->capture, "the device was synchronized during a capture");
      queues.Reach(lock, stream->End());
    }
    return queues.TakeFailure();
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return WithStream(stream, [&](Queues& queues, Lock& lock) {
    return queues.Push(lock, stream, {.work = [=] { function(data); }, .on_host = true});
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  if (const cudaError_t status = CheckUsable()) return status;
  *event = new CUevent_st{CurrentDevice(), (flags & cudaEventDisableTiming) == 0};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  if (const cudaError_t status = CheckUsable()) return status;
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return WithStream(stream, [&](Queues& queues, Lock& lock) {
    if (event->device != stream->device)
      return Refuse(cudaErrorInvalidResourceHandle,
                    "the event and the stream are of different devices");
    event->capture = stream->capture;
    event->seen = stream->seen;
    event->time = nullptr;
    if (event->timed && !event->capture) {
      event->time = std::make_shared<CUevent_st::Time>();
      queues.Push(lock, stream,
                  {[time = event->time] { *time = std::chrono::steady_clock::now(); }});
    }
    event->point = stream->End();
    return cudaSuccess;
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return WithQueues([&](Queues&, Lock&) {
    if (!start->time || !end->time)
      return Refuse(cudaErrorInvalidResourceHandle, "an event was not recorded with timing");
    if (!start->point.IsReached() || !end->point.IsReached())
      return Refuse(cudaErrorNotReady, "device not ready");
    *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
    return cudaSuccess;
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  return WithStream(stream, [&](Queues& queues, Lock& lock) {
    if (stream->capture && stream->capture != event->capture)
      return SpoilCapture(*stream->capture, "a capture waited for work outside it");
    if (!event->capture)
      return event->point.IsReached() ? cudaSuccess
                                      : queues.Push(lock, stream, {.after = event->point});
    if (!event->capture->origin)
      return Refuse(cudaErrorCapturedEvent, "the event is of a capture that has ended");
    stream->capture = event->capture;
    stream->capture->progress.try_emplace(stream);
    for (const auto& [other, count] : event->seen)
      stream->seen[other] = std::max(stream->seen[other], count);
    return cudaSuccess;
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return WithStream(stream, [&](Queues&, Lock&) {
    if (mode != cudaStreamCaptureModeRelaxed)
      return Refuse(cudaErrorInvalidValue, "only relaxed capture is emulated");
    if (stream->capture)
      return Refuse(cudaErrorIllegalState, "the stream is already being captured");
    stream->capture =
        std::make_shared<Capture>(Capture{.origin = stream, .progress = {{stream, 0}}});
    return cudaSuccess;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = nullptr;
  return WithStream(stream, [&](Queues&, Lock&) {
    const std::shared_ptr<Capture> capture = stream->capture;
    if (!capture || capture->origin != stream)
      return Refuse(cudaErrorIllegalState, "no capture began on this stream");
    capture->origin = nullptr;
    Progress seen = stream->seen;
    bool joined = true;
    for (const auto& [member, count] : capture->progress) {
      joined = joined && seen[member] == count;
      member->capture = nullptr;
      member->seen.clear();
    }
    if (capture->spoilt)
      return Refuse(cudaErrorStreamCaptureInvalidated, "an earlier error spoilt the capture");
    if (!joined)
      return Refuse(cudaErrorStreamCaptureUnjoined, "a side stream did not rejoin the capture");
    *graph = new CUgraph_st{std::make_shared<std::vector<Task>>(std::move(capture->tasks))};
    return cudaSuccess;
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long) {
  *executable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  ++TheCounters().graph_launches;
  return WithStream(stream, [&](Queues& queues, Lock& lock) {
    if (stream->capture)
      return SpoilCapture(*stream->capture, "a graph was launched during a capture");
    // Runs of one graph never overlap.
    if (!executable->last_run.IsReached())
      queues.Push(lock, stream, {.after = executable->last_run});
    for (const Task& task : *executable->tasks) {
      queues.Push(
          lock, stream,
          {[tasks = executable->tasks, &task] { task.work(); }, task.devices, task.on_host});
    }
    executable->last_run = stream->End();
    return cudaSuccess;
  });
}
}

}  // namespace oneflow::emulator
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
