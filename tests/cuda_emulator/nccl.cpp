#include <nccl.h>
#include <unistd.h>

#include <cstring>
#include <numeric>
#include <thread>

#include "peers.h"
#include "runtime.h"
#include "stand_in.h"

// NCCL's stand-in. A call holds up its stream until the peers' streams have reached theirs, as a
// kernel of NCCL's would, and a call that differs from a peer's is an error, where NCCL would hang.
namespace oneflow::emulator {
namespace {

enum class Verb : uint8_t {
  kAllReduce,
  kAllGather,
  kBroadcast,
  kReduce,
  kReduceScatter,
  kSend,
  kReceive
};

struct Call {
  // What a peer's call must say too.
  std::string Describe(int rank) const {
    const bool is_pair = verb >= Verb::kSend;
    const int from_rank = verb == Verb::kSend ? rank : root;
    std::string text = is_pair ? "message" : "collective " + std::to_string(static_cast<int>(verb));
    for (const int64_t number :
         {static_cast<int64_t>(count), int64_t{type}, int64_t{op}, int64_t{from_rank}})
      text += " " + std::to_string(number);
    return text + ";";
  }

  Verb verb;
  const void* from;
  void* to;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t op;
  int root;  // Or the peer.
  ncclComm_t communicator;
  cudaStream_t stream;
  size_t from_bytes = 0;
  size_t to_bytes = 0;
  std::string input;
  std::string output;
};

// The calls of one ncclGroupEnd.
struct Batch {
  std::vector<Call> calls;
  Point start;
  Point gate;
};

thread_local int group_depth = 0;
thread_local std::vector<Call> grouped;
std::mutex error_mutex;
std::string last_error;

ncclResult_t Report(ncclResult_t result, const std::string& why) {
  const std::lock_guard lock(error_mutex);
  last_error = why;
  return result;
}

size_t SizeOf(ncclDataType_t type) {
  constexpr size_t kSizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
  return kSizes[type];
}

template <class T>
T Step(T a, T b, ncclRedOp_t op) {
  if (op == ncclMin || op == ncclMax) return (a < b) == (op == ncclMin) ? a : b;
  return op == ncclProd ? a * b : a + b;
}

std::string Combine(const std::vector<std::string>& inputs, const Call& call, size_t first) {
  std::string result(call.count * SizeOf(call.type), '\0');
  const auto with = [&](const auto& read, const auto& write) {
    for (size_t i = 0; i < call.count; ++i) {
      auto total = read(inputs[0].data(), first + i);
      for (size_t rank = 1; rank < inputs.size(); ++rank)
        total = Step(total, read(inputs[rank].data(), first + i), call.op);
      write(i, call.op == ncclAvg ? total / static_cast<int>(inputs.size()) : total);
    }
  };
  const auto integers = [&]<class T>(T) {
    with([](const char* from, size_t i) { return reinterpret_cast<const T*>(from)[i]; },
         [&](size_t i, auto value) { reinterpret_cast<T*>(result.data())[i] = value; });
  };
  const auto floats = [&](cudaDataType type) {
    with([&](const char* from, size_t i) { return Read(from, type, i); },
         [&](size_t i, double value) { Write(result.data(), type, i, value); });
  };
  if (call.type == ncclInt8) integers(int8_t{});
  if (call.type == ncclUint8) integers(uint8_t{});
  if (call.type == ncclInt32) integers(int32_t{});
  if (call.type == ncclInt64) integers(int64_t{});
  if (call.type == ncclFloat16) floats(CUDA_R_16F);
  if (call.type == ncclBfloat16) floats(CUDA_R_16BF);
  if (call.type == ncclFloat32) floats(CUDA_R_32F);
  if (call.type == ncclFloat64) floats(CUDA_R_64F);
  return result;
}

}  // namespace
}  // namespace oneflow::emulator

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
struct ncclComm {
  using Batch = oneflow::emulator::Batch;
  using Call = oneflow::emulator::Call;
  using Queues = oneflow::emulator::Queues;
  using Verb = oneflow::emulator::Verb;

  ncclComm(std::string name, int size, int rank)
      : size(size),
        rank(rank),
        peers(size, rank),
        thread([this, name = std::move(name)] { Serve(name); }) {}

  void Try(const auto& step) {
    try {
      if (!failed) step();
    } catch (const std::exception& error) {
      oneflow::emulator::Report(ncclRemoteError, error.what());
      failed = true;
    }
  }

  void Serve(const std::string& name) {
    Try([&] {
      peers.Connect(name);
      const std::string own = std::to_string(device);
      for (int peer = 0; peer < size; ++peer) {
        if (peer != rank && peers.Swap(peer, own) == own)
          throw std::runtime_error("Duplicate GPU detected");
      }
    });
    is_connected = true;
    Queues& queues = Queues::Get();
    for (oneflow::emulator::Lock lock(queues.mutex());; batches.pop_front()) {
      changed.wait(lock, [&] { return is_ending || !batches.empty(); });
      if (batches.empty()) return;
      Batch& batch = *batches.front();
      queues.Reach(lock, batch.start);
      lock.unlock();
      Try([&] { Run(batch.calls); });
      lock.lock();
      // After a failure the stream hangs, until the communicator is aborted.
      changed.wait(lock, [&] { return is_ending || !failed; });
      queues.Open(batch.gate);
    }
  }

  void Run(std::vector<Call>& calls) {
    std::vector inputs(calls.size(), std::vector<std::string>(size));
    for (int peer = 0; peer < size; ++peer) {
      // Both ends list the messages from the lower rank first.
      for (const Verb turn : {Verb::kAllReduce, rank < peer ? Verb::kSend : Verb::kReceive,
                              rank < peer ? Verb::kReceive : Verb::kSend}) {
        for (size_t i = 0; i < calls.size(); ++i) {
          const Call& call = calls[i];
          if (call.verb < Verb::kSend ? turn != Verb::kAllReduce
                                      : call.verb != turn || call.root != peer)
            continue;
          const std::string ours = call.Describe(rank);
          if (peer != rank && peers.Swap(peer, ours) != ours)
            throw std::runtime_error("a peer has made another call than " + ours);
          inputs[i][peer] = peer == rank ? call.input : peers.Swap(peer, call.input);
        }
      }
    }
    for (size_t i = 0; i < calls.size(); ++i) {
      Call& call = calls[i];
      if (call.verb == Verb::kAllGather) {
        call.output = std::accumulate(inputs[i].begin(), inputs[i].end(), std::string());
      } else if (call.verb == Verb::kBroadcast || call.verb >= Verb::kSend) {
        call.output = inputs[i][call.root];
      } else {
        call.output =
            Combine(inputs[i], call, call.verb == Verb::kReduceScatter ? rank * call.count : 0);
      }
    }
  }

  int size;
  int rank;
  int device = oneflow::emulator::CurrentDevice();
  oneflow::emulator::Peers peers;
  std::atomic<bool> is_connected = false;
  std::atomic<bool> failed = false;
  // Guarded by the lock of the queues.
  std::deque<std::shared_ptr<Batch>> batches;
  bool is_ending = false;
  std::condition_variable changed;
  std::thread thread;
};

namespace oneflow::emulator {
namespace {

ncclResult_t Launch() {
  if (grouped.empty()) return ncclSuccess;
  const auto batch = std::make_shared<Batch>(Batch{std::exchange(grouped, {})});
  ncclComm_t communicator = batch->calls[0].communicator;
  cudaStream_t stream = batch->calls[0].stream;
  for (const Call& call : batch->calls) {
    if (call.communicator != communicator || call.stream != stream)
      return Report(ncclInvalidUsage,
                    "a group of several streams or communicators is not emulated");
  }
  const auto read = [batch] {
    for (Call& call : batch->calls)
      call.input.assign(static_cast<const char*>(call.from), call.from_bytes);
  };
  const auto write = [batch] {
    for (const Call& call : batch->calls)
      call.output.copy(static_cast<char*>(call.to), call.to_bytes);
  };
  const cudaError_t status = WithStream(stream, [&](Queues& queues, Lock& lock) {
    if (stream->capture || stream->device != communicator->device) return cudaErrorInvalidValue;
    const unsigned devices = 1U << stream->device;
    ++TheCounters().library_calls;
    queues.Push(lock, stream, {.work = read, .devices = devices});
    batch->start = stream->End();
    batch->gate = Queues::NewGate();
    communicator->batches.push_back(batch);
    communicator->changed.notify_all();
    return queues.Push(lock, stream, {.work = write, .devices = devices, .after = batch->gate});
  });
  return status == cudaSuccess ? ncclSuccess
                               : Report(ncclUnhandledCudaError, "the stream is unfit");
}

ncclResult_t Add(Call call) {
  const ncclComm& communicator = *call.communicator;
  if (!communicator.is_connected) return Report(ncclInvalidUsage, "the communicator is not ready");
  if (call.type > ncclBfloat16 || call.op >= ncclNumOps || call.root < 0 ||
      call.root >= communicator.size)
    return Report(ncclInvalidArgument, "the type, op or rank is invalid");
  const size_t bytes = call.count * SizeOf(call.type);
  const bool is_root = call.root == communicator.rank;
  const Verb verb = call.verb;
  if (verb != Verb::kReceive && (verb != Verb::kBroadcast || is_root))
    call.from_bytes = bytes * (verb == Verb::kReduceScatter ? communicator.size : 1);
  if (verb != Verb::kSend && (verb != Verb::kReduce || is_root))
    call.to_bytes = bytes * (verb == Verb::kAllGather ? communicator.size : 1);
  if ((call.from_bytes > 0 && !IsOnCurrentDevice(call.from, call.from_bytes)) ||
      (call.to_bytes > 0 && !IsOnCurrentDevice(call.to, call.to_bytes))) {
    return Report(ncclInvalidArgument, "a buffer is not on the device");
  }
  grouped.push_back(std::move(call));
  return group_depth > 0 ? ncclSuccess : Launch();
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* ncclGetErrorString(ncclResult_t) { return "an error of the emulated NCCL"; }

const char* ncclGetLastError(ncclComm_t) {
  thread_local std::string copy;
  const std::lock_guard lock(error_mutex);
  return (copy = last_error).c_str();
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  ("oneflow-nccl-" + std::to_string(getpid()) + "-" + std::to_string(std::random_device()()))
      .copy(id->internal, sizeof(id->internal) - 1);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  if (config->blocking != 0 || rank < 0 || rank >= size)
    return Report(ncclInvalidArgument, "the rank is invalid, or the communicator would block");
  *communicator = new ncclComm(id.internal, size, rank);
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* result) {
  *result = communicator->is_connected ? ncclSuccess : ncclInProgress;
  if (communicator->failed) *result = ncclRemoteError;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  communicator->peers.Abort();
  {
    const Lock lock(Queues::Get().mutex());
    communicator->is_ending = true;
    for (const auto& batch : communicator->batches) Queues::Get().Open(batch->gate);
  }
  communicator->changed.notify_all();
  // It may be waiting for a stream that another communicator holds up, and so frees itself.
  std::thread([communicator] {
    communicator->thread.join();
    delete communicator;
  }).detach();
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++group_depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() { return --group_depth > 0 ? ncclSuccess : Launch(); }

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t communicator, cudaStream_t stream) {
  return Add({Verb::kAllReduce, from, to, count, type, op, 0, communicator, stream});
}

ncclResult_t ncclReduceScatter(const void* from, void* to, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t communicator, cudaStream_t stream) {
  return Add({Verb::kReduceScatter, from, to, count, type, op, 0, communicator, stream});
}

ncclResult_t ncclReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t communicator, cudaStream_t stream) {
  return Add({Verb::kReduce, from, to, count, type, op, root, communicator, stream});
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  return Add({Verb::kAllGather, from, to, count, type, ncclSum, 0, communicator, stream});
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t communicator, cudaStream_t stream) {
  return Add({Verb::kBroadcast, from, to, count, type, ncclSum, root, communicator, stream});
}

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return Add({Verb::kSend, from, nullptr, count, type, ncclSum, peer, communicator, stream});
}

ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return Add({Verb::kReceive, nullptr, to, count, type, ncclSum, peer, communicator, stream});
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace oneflow::emulator
