#include <emulated_device.h>
#include <emulator.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

// Each test plants a bug, shows that the emulator catches it, and passes the corrected code.
namespace oneflow::emulator {
namespace {

using testing::Each;
using testing::HasSubstr;

constexpr int kCount = 64;
constexpr size_t kBytes = kCount * sizeof(int);

__global__ void Set(int* out, int value) { out[threadIdx.x] = value; }
__global__ void Move(int* out, const int* in) { out[threadIdx.x] = in[threadIdx.x]; }

__global__ void Broadcast(int* out, unsigned writer, bool barrier) {
  if (threadIdx.x == writer) *SharedMemory<int>() = 7;
  if (barrier) __syncthreads();
  out[threadIdx.x] = *SharedMemory<int>();
}

__global__ void SumWarps(int* out, unsigned alive) {
  if (threadIdx.x >= alive) return;
  int sum = static_cast<int>(threadIdx.x) % warpSize;
  for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_xor_sync(~0U, sum, lanes);
  __syncthreads();
  out[threadIdx.x] = sum;
}

__global__ void Accumulate(int* out, bool clears) {
  int& own = SharedMemory<int>()[threadIdx.x];
  if (clears) own = 0;
  out[threadIdx.x] = ++own;
}

class Emulator : public testing::Test {
 protected:
  Emulator() {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    TheOptions() = {};
    cudaSetDevice(0);
    cudaStreamCreateWithPriority(&first, cudaStreamNonBlocking, 0);
    cudaStreamCreateWithPriority(&second, cudaStreamNonBlocking, 0);
    cudaEventCreateWithFlags(&event, cudaEventDefault);
    cudaMalloc(reinterpret_cast<void**>(&a), kBytes);
    cudaMalloc(reinterpret_cast<void**>(&b), kBytes);
  }
  ~Emulator() override {
    cudaEventDestroy(event);
    cudaFree(a);
    cudaFree(b);
  }

  template <class... Parameters>
  cudaError_t Launch(cudaStream_t stream, void (*kernel)(Parameters...),
                     std::type_identity_t<Parameters>... arguments) {
    const Entry entry(kernel);
    void* addresses[] = {&arguments...};
    return cudaLaunchKernel(&entry, blocks, threads, addresses, shared_bytes, stream);
  }

  static std::vector<int> Read(const int* data, cudaStream_t stream) {
    std::vector<int> values(kCount);
    EXPECT_EQ(cudaMemcpyAsync(values.data(), data, kBytes, cudaMemcpyDefault, stream), cudaSuccess);
    return values;
  }
  std::string Outcome() const { return cudaGetErrorString(cudaStreamSynchronize(first)); }

  cudaStream_t first = nullptr;
  cudaStream_t second = nullptr;
  cudaEvent_t event = nullptr;
  int* a = nullptr;
  int* b = nullptr;
  dim3 blocks = 1;
  dim3 threads = kCount;
  size_t shared_bytes = kBytes;
};

TEST_F(Emulator, CatchesMissingBarrierInOneOfTheOrders) {
  for (const bool reverse : {false, true}) {
    TheOptions().reverse = reverse;
    for (const unsigned writer : {0, kCount - 1}) {
      Launch(first, Broadcast, a, writer, false);
      EXPECT_EQ(Read(a, first) == std::vector(kCount, 7), reverse == (writer != 0));
      Launch(first, Broadcast, a, writer, true);
      EXPECT_THAT(Read(a, first), Each(7));
    }
  }
}

TEST_F(Emulator, CatchesExitedLane) {
  Launch(first, SumWarps, a, 40);
  EXPECT_THAT(Outcome(), HasSubstr("a lane that has exited"));
  Launch(first, SumWarps, a, 32);
  EXPECT_THAT(Outcome(), HasSubstr("__syncthreads waits for a thread that has exited"));
  Launch(first, SumWarps, a, kCount);
  EXPECT_THAT(Read(a, first), Each(31 * 32 / 2));
}

TEST_F(Emulator, CatchesUnsetSharedMemory) {
  Launch(first, Accumulate, a, true);
  EXPECT_THAT(Read(a, first), Each(1));
  Launch(first, Accumulate, a, false);
  EXPECT_THAT(Read(a, first), Each(0));  // The poison is -1.
}

TEST_F(Emulator, CatchesOverruns) {
  shared_bytes = kBytes - 4;
  Launch(first, Accumulate, a, true);
  EXPECT_THAT(Outcome(), HasSubstr("overran its shared memory"));
  shared_bytes = kBytes / 2;
  EXPECT_DEATH((Launch(first, Accumulate, a, true), Outcome()), "overran its shared memory");
  EXPECT_DEATH((Launch(first, Move, a, b + 1), Outcome()), "past the end of an allocation");
  EXPECT_EQ(cudaMemcpyAsync(a, b + 1, kBytes, cudaMemcpyDefault, first), cudaErrorInvalidValue);
  Launch(first, Move, a, b);
  EXPECT_EQ(Outcome(), "no error");
}

TEST_F(Emulator, CatchesMisalignedAccess) {
  const auto read =
      +[](int* data) { *data = static_cast<int>(*Aligned(reinterpret_cast<int64_t*>(data))); };
  Launch(first, read, a + 1);
  EXPECT_THAT(Outcome(), HasSubstr("misaligned"));
  Launch(first, read, a + 2);
  EXPECT_EQ(Outcome(), "no error");
}

TEST_F(Emulator, CatchesMissingEventWait) {
  Launch(first, Set, a, 5);
  EXPECT_THAT(Read(a, second), Each(-1));
  cudaEventRecord(event, first);
  cudaStreamWaitEvent(second, event, 0);
  EXPECT_THAT(Read(a, second), Each(5));
}

TEST_F(Emulator, NewestFirstCatchesReuseWhileAnotherStreamReads) {
  TheOptions().schedule = Schedule::kNewest;
  for (const bool waits : {false, true}) {
    Launch(first, Set, a, 1);
    cudaDeviceSynchronize();
    Launch(first, Move, b, a);
    cudaEventRecord(event, first);
    if (waits) cudaStreamWaitEvent(second, event, 0);
    Launch(second, Set, a, 2);
    EXPECT_THAT(Read(b, first), Each(waits ? 1 : 2));
  }
}

TEST_F(Emulator, CatchesMissingSync) {
  int* pinned = nullptr;
  cudaHostAlloc(reinterpret_cast<void**>(&pinned), kBytes, 0);
  Launch(first, Set, a, 3);
  cudaMemcpyAsync(pinned, a, kBytes, cudaMemcpyDefault, first);
  EXPECT_EQ(*pinned, -1);
  cudaStreamSynchronize(first);
  EXPECT_EQ(*pinned, 3);
  cudaFreeHost(pinned);
}

TEST_F(Emulator, CatchesHostDereference) {
  Launch(first, Set, a, 3);
  EXPECT_THAT(Read(a, first), Each(3));
  EXPECT_DEATH(*static_cast<volatile int*>(a) = 0, "the host dereferenced device memory");
}

TEST_F(Emulator, CatchesTheWrongDevice) {
  cudaSetDevice(1);
  EXPECT_THAT(cudaGetErrorString(Launch(first, Set, a, 0)), HasSubstr("another device"));
  cudaStreamCreateWithPriority(&first, cudaStreamNonBlocking, 0);
  EXPECT_DEATH((Launch(first, Set, a, 0), Outcome()), "the memory of another device");
}

TEST_F(Emulator, CatchesBrokenLaunchLimits) {
  const auto launch = [&](dim3 grid, dim3 block, size_t bytes) {
    std::tie(blocks, threads, shared_bytes) = std::tuple(grid, block, bytes);
    return std::string(cudaGetErrorString(Launch(first, Set, a, 0)));
  };
  EXPECT_THAT(launch({1, 65536}, 1, 0), HasSubstr("grid.y"));
  EXPECT_THAT(launch(0, 1, 0), HasSubstr("empty"));
  EXPECT_THAT(launch(1, {33, 32}, 0), HasSubstr("1024"));
  EXPECT_THAT(launch(1, 1, (48 << 10) + 1), HasSubstr("48 KiB"));
  EXPECT_EQ(launch({1, 65535}, 1, 0), "no error");
  EXPECT_EQ(launch(1, {32, 32}, 48 << 10), "no error");
}

TEST_F(Emulator, ReadsPageableMemoryAtTheCall) {
  std::vector<int> values(kCount, 4);
  cudaMemcpyAsync(a, values.data(), kBytes, cudaMemcpyDefault, first);
  values.assign(kCount, 0);
  EXPECT_THAT(Read(a, first), Each(4));
}

TEST_F(Emulator, PollingGetsPastHostFunctions) {
  std::atomic<cudaError_t> inside{cudaSuccess};
  Launch(first, Set, a, 1);
  cudaLaunchHostFunc(
      first,
      [](void* status) {
        *static_cast<std::atomic<cudaError_t>*>(status) = cudaDeviceSynchronize();
      },
      &inside);
  cudaEventRecord(event, first);
  EXPECT_EQ(cudaEventQuery(event), cudaErrorNotReady);
  while (cudaEventQuery(event) == cudaErrorNotReady) {
  }
  EXPECT_EQ(inside, cudaErrorNotPermitted);
}

TEST_F(Emulator, CatchesBadCapturesAndReplaysGoodOnes) {
  cudaGraph_t graph = nullptr;
  cudaStreamBeginCapture(first, cudaStreamCaptureModeRelaxed);
  EXPECT_EQ(cudaStreamSynchronize(first), cudaErrorStreamCaptureUnsupported);
  EXPECT_EQ(cudaStreamEndCapture(first, &graph), cudaErrorStreamCaptureInvalidated);
  for (const bool rejoins : {false, true}) {
    cudaStreamBeginCapture(first, cudaStreamCaptureModeRelaxed);
    cudaEventRecord(event, first);
    cudaStreamWaitEvent(second, event, 0);
    Launch(second, Set, a, 9);
    cudaEventRecord(event, second);
    if (rejoins) cudaStreamWaitEvent(first, event, 0);
    ASSERT_EQ(cudaStreamEndCapture(first, &graph),
              rejoins ? cudaSuccess : cudaErrorStreamCaptureUnjoined);
  }
  EXPECT_THAT(Read(a, second), Each(-1));
  cudaGraphExec_t executable = nullptr;
  cudaGraphInstantiate(&executable, graph, 0);
  cudaGraphDestroy(graph);
  cudaGraphLaunch(executable, second);
  cudaGraphExecDestroy(executable);
  EXPECT_THAT(Read(a, second), Each(9));
}

TEST_F(Emulator, RunsOutOfMemory) {
  TheOptions().memory_bytes = 1 << 20;
  void* data = nullptr;
  EXPECT_EQ(cudaMalloc(&data, 1 << 20), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaMalloc(&data, 1 << 19), cudaSuccess);
  cudaFree(data);
}

}  // namespace
}  // namespace oneflow::emulator
