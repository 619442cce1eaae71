#include "oneflow/backends/cuda/nccl_communicator.h"

#include <cudnn_graph.h>
#include <dlfcn.h>
#include <nccl.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "oneflow/base/settings.h"

namespace oneflow::cuda {
namespace {

static_assert(sizeof(ncclUniqueId) == Accelerator::kInvitationBytes);

std::filesystem::path FileOf(const void* symbol) {
  Dl_info info{};
  return dladdr(symbol, &info) != 0 ? info.dli_fname : "";
}

void* OpenLibrary() {
  constexpr const char* kName = "libnccl.so.2";
  // The emulated plugin has its own, and PyTorch may have loaded one that a second would clash
  // with.
  void* plugin = dlopen(FileOf(reinterpret_cast<void*>(FileOf)).c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (plugin && dlsym(plugin, "ncclGetUniqueId")) return plugin;
  if (void* loaded = dlopen(kName, RTLD_LAZY | RTLD_NOLOAD)) return loaded;
  const auto cudnn = FileOf(reinterpret_cast<void*>(cudnnGetVersion)).parent_path();
  const std::string_view home = Environment("CUDA_HOME");
  const std::filesystem::path root = home.empty() ? cudnn : home;
  for (const auto& folder : {cudnn / "../../nccl/lib", root / "lib64", root / "lib", cudnn}) {
    if (void* found = dlopen((folder / kName).c_str(), RTLD_LAZY)) return found;
  }
  void* found = dlopen(kName, RTLD_LAZY);
  Require(found != nullptr, "collectives on a GPU need ", kName,
          ", which was not found. Install the package nvidia-nccl-cu13");
  return found;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare.
#define ONEFLOW_NCCL_FUNCTION(name) \
  decltype(&nccl##name) name = Find<decltype(&nccl##name)>("nccl" #name)
// NOLINTEND(bugprone-macro-parentheses)

struct Library {
  template <class Function>
  Function Find(const char* name) const {
    void* const symbol = dlsym(handle, name);
    Require(symbol != nullptr, "NCCL is too old: it lacks ", name);
    return reinterpret_cast<Function>(symbol);
  }

  void* handle = OpenLibrary();
  ONEFLOW_NCCL_FUNCTION(GetUniqueId);
  ONEFLOW_NCCL_FUNCTION(CommInitRankConfig);
  ONEFLOW_NCCL_FUNCTION(CommGetAsyncError);
  ONEFLOW_NCCL_FUNCTION(CommAbort);
  ONEFLOW_NCCL_FUNCTION(GetErrorString);
  ONEFLOW_NCCL_FUNCTION(GetLastError);
  ONEFLOW_NCCL_FUNCTION(GroupStart);
  ONEFLOW_NCCL_FUNCTION(GroupEnd);
  ONEFLOW_NCCL_FUNCTION(AllReduce);
  ONEFLOW_NCCL_FUNCTION(AllGather);
  ONEFLOW_NCCL_FUNCTION(Broadcast);
  ONEFLOW_NCCL_FUNCTION(Reduce);
  ONEFLOW_NCCL_FUNCTION(ReduceScatter);
  ONEFLOW_NCCL_FUNCTION(Send);
  ONEFLOW_NCCL_FUNCTION(Recv);
};

const Library& Nccl() {
  static const Library library;
  return library;
}

std::string Explain(ncclResult_t result) {
  return Join({"NCCL reports: ", std::string_view(Nccl().GetErrorString(result)), ". ",
               std::string_view(Nccl().GetLastError(nullptr))});
}

bool IsFailure(ncclResult_t result) { return result != ncclSuccess && result != ncclInProgress; }

void CheckNccl(ncclResult_t result) {
  if (IsFailure(result)) Fail(Explain(result));
}

ncclDataType_t TypeOf(DType dtype) {
  constexpr ncclDataType_t kTypes[kNumRealDTypes] = {
      ncclNumTypes, ncclUint8,   ncclInt8,     ncclNumTypes, ncclInt32,
      ncclInt64,    ncclFloat16, ncclBfloat16, ncclFloat32,  ncclFloat64};
  return kTypes[static_cast<int>(dtype)];
}

ncclRedOp_t OpOf(ReduceOp op) {
  constexpr ncclRedOp_t kOps[] = {ncclSum, ncclProd, ncclMin, ncclMax, ncclAvg};
  return op < ReduceOp::kBitAnd ? kOps[static_cast<int>(op)] : ncclNumOps;
}

bool AreEven(std::span<const Communicator::Bytes> parts) {
  return std::ranges::all_of(parts, [&](auto part) { return part.size() == parts[0].size(); });
}

// No call of NCCL's blocks, so that waits can be given up and another thread can abort.
class NcclCommunicator final : public DeviceCommunicator {
 public:
  NcclCommunicator(DeviceContext& context, int member, Accelerator::KeepWaiting keep_waiting)
      : context_(context), member_(member), keep_waiting_(std::move(keep_waiting)) {}
  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;
  // Its work is done or given up by now. Unlike ncclCommDestroy, aborting waits for no peer.
  ~NcclCommunicator() override {
    if (handle_) Nccl().CommAbort(handle_);
    if (stream_) context_.ReturnStream(*stream_);
  }

  void Connect(const std::string& invitation, int size) {
    ncclUniqueId id{};
    invitation.copy(id.internal, sizeof(id.internal));
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    const DeviceScope scope(context_.index());
    CheckNccl(Nccl().CommInitRankConfig(&handle_, size, id, member_, &config));
    AwaitCall();
  }

  void Exchange(Stream& stream, std::span<const Bytes> sends,
                std::span<const Bytes> receives) override {
    Queue(stream, [&](cudaStream_t on) {
      for (int peer = 0; peer < std::ssize(sends); ++peer) {
        if (peer == member_) continue;
        if (const Bytes part = sends[peer]; !part.empty())
          CheckNccl(Nccl().Send(part.data(), part.size(), ncclUint8, peer, handle_, on));
        if (const Bytes part = receives[peer]; !part.empty())
          CheckNccl(Nccl().Recv(part.data(), part.size(), ncclUint8, peer, handle_, on));
      }
    });
  }

  void Broadcast(Stream& stream, Bytes data, int64_t root) override {
    if (data.empty()) return;
    Queue(stream, [&](cudaStream_t on) {
      CheckNccl(Nccl().Broadcast(data.data(), data.data(), data.size(), ncclUint8,
                                 static_cast<int>(root), handle_, on));
    });
  }

  void AllGather(Stream& stream, std::span<const Bytes> parts) override {
    const Bytes own = parts[member_];
    if (!AreEven(parts)) return Exchange(stream, std::vector(parts.size(), own), parts);
    if (own.empty()) return;
    Queue(stream, [&](cudaStream_t on) {
      CheckNccl(Nccl().AllGather(own.data(), parts[0].data(), own.size(), ncclUint8, handle_, on));
    });
  }

  void AllReduce(Stream& stream, Bytes from, std::byte* to, DType dtype, ReduceOp op) override {
    if (from.empty()) return;
    Queue(stream, [&](cudaStream_t on) {
      CheckNccl(Nccl().AllReduce(from.data(), to, from.size() / SizeOf(dtype), TypeOf(dtype),
                                 OpOf(op), handle_, on));
    });
  }

  void ReduceScatter(Stream& stream, std::span<const Bytes> parts, std::byte* to, DType dtype,
                     ReduceOp op) override {
    const bool even = AreEven(parts);
    Queue(stream, [&](cudaStream_t on) {
      for (int root = 0; root < (even ? 1 : std::ssize(parts)); ++root) {
        const std::byte* const from = parts[root].data();
        const size_t count = parts[root].size() / SizeOf(dtype);
        if (count == 0) continue;
        CheckNccl(even
                      ? Nccl().ReduceScatter(from, to, count, TypeOf(dtype), OpOf(op), handle_, on)
                      : Nccl().Reduce(from, to, count, TypeOf(dtype), OpOf(op), root, handle_, on));
      }
    });
  }

  Stream& stream() override {
    if (!stream_) stream_ = &context_.BorrowStream();
    return *stream_;
  }

  std::string Failure() override {
    const ncclResult_t status = Status();
    return IsFailure(status) ? Explain(status) : "";
  }

  void Abort(const std::string& reason) override {
    const std::lock_guard lock(mutex_);
    if (!handle_) return;
    context_.ReportFailure(reason);
    Nccl().CommAbort(std::exchange(handle_, nullptr));
  }

 private:
  void Queue(Stream& stream, FunctionRef<void(cudaStream_t)> calls) {
    {
      const std::lock_guard lock(mutex_);
      Require(handle_ != nullptr, "NCCL has been aborted");
      CheckNccl(Nccl().GroupStart());
      try {
        calls(CudaStream::Of(stream).handle());
      } catch (...) {
        Nccl().GroupEnd();
        throw;
      }
      CheckNccl(Nccl().GroupEnd());
    }
    AwaitCall();
  }

  ncclResult_t Status() {
    const std::lock_guard lock(mutex_);
    if (!handle_) return ncclInvalidUsage;
    ncclResult_t status = ncclSuccess;
    const ncclResult_t asking = Nccl().CommGetAsyncError(handle_, &status);
    return asking == ncclSuccess ? status : asking;
  }

  // Until NCCL has connected, or has put the work on the stream.
  void AwaitCall() {
    constexpr std::chrono::milliseconds kPause{1};
    const auto start = std::chrono::steady_clock::now();
    ncclResult_t status = ncclSuccess;
    while ((status = Status()) == ncclInProgress) {
      const auto waited = std::chrono::steady_clock::now() - start;
      if (waited < kPause) {
        std::this_thread::yield();
      } else {
        keep_waiting_(waited);
        std::this_thread::sleep_for(kPause);
      }
    }
    CheckNccl(status);
  }

  DeviceContext& context_;
  int member_;
  Accelerator::KeepWaiting keep_waiting_;
  std::mutex mutex_;
  ncclComm_t handle_ = nullptr;
  CudaStream* stream_ = nullptr;
};

}  // namespace

std::string NewNcclInvitation(DeviceContext& context) {
  const DeviceScope scope(context.index());
  ncclUniqueId id{};
  CheckNccl(Nccl().GetUniqueId(&id));
  return {id.internal, sizeof(id.internal)};
}

std::unique_ptr<DeviceCommunicator> NewNcclCommunicator(DeviceContext& context,
                                                        const std::string& invitation, int64_t size,
                                                        int64_t member,
                                                        Accelerator::KeepWaiting keep_waiting) {
  auto communicator = std::make_unique<NcclCommunicator>(context, member, std::move(keep_waiting));
  communicator->Connect(invitation, static_cast<int>(size));
  return communicator;
}

}  // namespace oneflow::cuda
