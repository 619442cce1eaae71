#include "oneflow/backends/cuda/device_context.h"
#include "oneflow/backends/cuda/kernel_registration.h"
#include "oneflow/backends/cuda/nccl_communicator.h"
#include "oneflow/backends/cuda/pinned_allocator.h"
#include "oneflow/base/build_id.h"
#include "oneflow/device/plugin.h"

namespace oneflow::cuda {
namespace {

constexpr int kMaxDevices = 64;

constinit thread_local int current_device = -1;
// Null: the stream for compute.
constinit thread_local std::array<Stream*, kMaxDevices> current_streams{};

// The kernels' temporaries come from the pool of a stream that this has to itself.
class CudaReplay final : public Replay {
 public:
  explicit CudaReplay(DeviceContext& context) : context_(context), stream_(context.BorrowStream()) {
    context.memory().SetHeld(stream_.allocator(), true);
  }
  CudaReplay(const CudaReplay&) = delete;
  CudaReplay& operator=(const CudaReplay&) = delete;
  ~CudaReplay() override {
    if (IsForkedChild()) return;
    // The next holder of the stream gets the same memory.
    if (last_run_) cudaEventSynchronize(last_run_->handle());
    if (executable_) cudaGraphExecDestroy(executable_);
    context_.memory().SetHeld(stream_.allocator(), false);
    context_.ReturnStream(stream_);
  }

  void Capture(FunctionRef<void(Stream&)> queue) {
    const StreamThreadScope scope(stream_);
    const std::lock_guard alone(context_.memory().capture_mutex());
    // Relaxed, so that this stream's first use may allocate, and other threads can go on working.
    Check(cudaStreamBeginCapture(stream_.handle(), cudaStreamCaptureModeRelaxed),
          "start a capture");
    stream_.set_capturing(true);
    std::exception_ptr failure;
    try {
      queue(stream_);
    } catch (...) {
      failure = std::current_exception();
    }
    stream_.set_capturing(false);
    cudaGraph_t graph = nullptr;
    cudaError_t status = cudaStreamEndCapture(stream_.handle(), &graph);
    if (status == cudaSuccess && !failure) status = cudaGraphInstantiate(&executable_, graph, 0);
    if (graph) cudaGraphDestroy(graph);
    if (failure) {
      cudaGetLastError();
      std::rethrow_exception(failure);
    }
    Check(status, "capture a graph");
  }

  void Queue(Stream& stream) override {
    const StreamThreadScope scope(stream);
    const cudaStream_t handle = CudaStream::Of(stream).handle();
    Check(cudaGraphLaunch(executable_, handle), "launch a graph");
    last_run_ = std::make_unique<CudaEvent>(context_, handle, false);
  }

 private:
  DeviceContext& context_;
  CudaStream& stream_;
  cudaGraphExec_t executable_ = nullptr;
  std::unique_ptr<CudaEvent> last_run_;
};

class CudaBackend final : public Accelerator {
 public:
  int DeviceCount(std::string& why_not) override {
    const Census& census = TakeCensus();
    why_not = census.why_not;
    return census.count;
  }
  bool IsInitialized() const override { return HasUsedDevice(); }

  Device Resolve(Device device) const override {
    const Census& census = TakeCensus();
    Require(census.count > 0, "CUDA is not available: ", census.why_not);
    if (device.index < 0) {
      device.index = static_cast<int8_t>(
          current_device < 0 ? Settings().default_device % census.count : current_device);
    }
    Require(device.index < census.count, "there is no device ", device, ": this process sees ",
            census.count, census.count == 1 ? " GPU" : " GPUs");
    return device;
  }

  DeviceProperties Properties(Device device) override {
    const DeviceScope scope(Resolve(device).index);
    cudaDeviceProp found{};
    Check(cudaGetDeviceProperties(&found, Resolve(device).index), "query the device");
    size_t free = 0;
    size_t total = 0;
    Check(cudaMemGetInfo(&free, &total), "query the device");
    return {found.name,
            found.major,
            found.minor,
            static_cast<int64_t>(total),
            static_cast<int64_t>(free),
            found.multiProcessorCount};
  }

  void SetCurrentDevice(Device device) override {
    current_device = Resolve(device).index;
  }  // NOLINT(bugprone-signed-char-misuse): a number.
  void SetCurrentStream(Stream& stream) override {
    current_streams[stream.device().index] = &stream;
  }
  Stream& CurrentStream(Device device) override {
    DeviceContext& context = ContextOf(device);
    Stream* chosen = current_streams[context.index()];
    return chosen ? *chosen : context.StreamFor(StreamRole::kCompute);
  }
  Stream& StreamFor(Device device, StreamRole role) override {
    DeviceContext& context = ContextOf(device);
    return context.HandOut(context.StreamFor(role));
  }
  Stream& PooledStream(Device device, bool urgent) override {
    DeviceContext& context = ContextOf(device);
    return context.HandOut(context.PooledStream(urgent));
  }
  void Synchronize(Device device) override {
    DeviceContext& context = ContextOf(device);
    context.Wait([&] { return context.Drain(); });
  }

  Generator& DefaultGenerator(Device device) override {
    return AcceleratorGenerator(Resolve(device));
  }

  void EmptyCaches() override {
    for (DeviceContext* context : contexts_) {
      if (context) context->StreamFor(StreamRole::kCompute).allocator().EmptyCache();
    }
    PinnedMemory().EmptyCache();
  }

  Allocator& PinnedAllocator() override {
    Resolve({DeviceType::kCuda});
    return PinnedMemory();
  }

  std::unique_ptr<Replay> Capture(Device device, FunctionRef<void(Stream&)> queue) override {
    auto replay = std::make_unique<CudaReplay>(ContextOf(device));
    replay->Capture(queue);
    return replay;
  }

  std::string NewInvitation(Device device) override { return NewNcclInvitation(ContextOf(device)); }
  std::unique_ptr<DeviceCommunicator> NewCommunicator(Device device, const std::string& invitation,
                                                      int64_t size, int64_t member,
                                                      KeepWaiting keep_waiting) override {
    return NewNcclCommunicator(ContextOf(device), invitation, size, member,
                               std::move(keep_waiting));
  }

  std::string_view InstructionSet() const override { return "cuda"; }

  // Tensor cores want channels last, and a multiple of four of them.
  int PackingBlock(const Dims& shape) const override {
    const bool fits = shape.size() == 4 && shape[1] % 4 == 0 && shape[1] <= INT32_MAX &&
                      shape[2] * shape[3] > 1 && Product(shape) > 0;
    return fits ? static_cast<int>(shape[1]) : 0;
  }

  Ref<Buffer> Unpack(Device device, Buffer& packed, const Packing& packing) override {
    Stream& stream = CurrentStream(device);
    const StreamThreadScope scope(stream);
    packed.NoteUse(stream);
    const Dims shape{packing.batch, packing.channels, 1, packing.pixels};
    const TensorArg from{packed.data(), shape, StridesFor(shape, MemoryFormat::kChannelsLast),
                         packing.dtype, true,  0,
                         device};
    const Staged plain = Staged::Scratch(stream, shape, from.dtype);
    Copy(stream, plain.arg(), from);
    // To the user this is a mere read, after which other streams may read with no further wait.
    for (Stream* other : ContextOf(device).StreamsInUse()) {
      if (other != &stream) other->WaitFor(stream);
    }
    return plain.buffer();
  }

 private:
  struct Census {
    int count = 0;
    std::string why_not;
  };

  static const Census& TakeCensus() {
    static const Census census = [] {
      Census found;
      const cudaError_t status = cudaGetDeviceCount(&found.count);
      // The driver is now loaded, and would not work in a forked child.
      if (status == cudaSuccess) NoteDriverStarted();
      found.count = status == cudaSuccess ? std::min(found.count, kMaxDevices) : 0;
      if (status == cudaErrorInsufficientDriver) {
        found.why_not =
            Join({"there is no NVIDIA driver, or it is older than CUDA ", CUDART_VERSION / 1000});
      } else if (found.count == 0) {
        found.why_not = Join({"the NVIDIA driver offers no GPU (",
                              std::string_view(cudaGetErrorString(status)), ")"});
      }
      return found;
    }();
    return census;
  }

  DeviceContext& ContextOf(Device device) {
    const int index = static_cast<uint8_t>(device.index < 0 ? Resolve(device).index : device.index);
    if (DeviceContext* known =
            index < kMaxDevices ? contexts_[index].load(std::memory_order_acquire) : nullptr)
      return *known;
    Resolve(device);
    const std::lock_guard lock(mutex_);
    if (!contexts_[index]) contexts_[index] = new DeviceContext(index);
    return *contexts_[index];
  }

  std::mutex mutex_;
  std::array<std::atomic<DeviceContext*>, kMaxDevices> contexts_{};
};

[[maybe_unused]] const bool kDeclared = [] {
  DeclarePluginBuild(kBuildId);
  // Never destroyed, because tensors may outlive every static object.
  DeferUntilPluginIsChecked(
      [](const void*) { RegisterBackend(DeviceType::kCuda, *new CudaBackend); }, nullptr);
  return true;
}();

}  // namespace
}  // namespace oneflow::cuda
