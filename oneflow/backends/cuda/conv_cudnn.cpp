#include <algorithm>
#include <cmath>

#include "oneflow/backends/cuda/conv.h"
#include "oneflow/backends/cuda/cudnn_descriptor.h"
#include "oneflow/backends/cuda/library_state.h"
#include "oneflow/base/plan_cache.h"

namespace oneflow::cuda {
namespace {

constexpr size_t kCachedPlans = 1024;
constexpr int64_t kAlignment = 16;
constexpr int64_t kLargestWorkspace = int64_t{1} << 30;
constexpr int64_t kMostConfigurations = 128;
constexpr int kTimedPlans = 10;
constexpr int kTimedRuns = 3;
// A tensor's id is one more than its role.
constexpr std::array<int64_t, 3> kIds{1, 2, 3};

using Addresses = std::array<void*, 3>;

// All that a plan depends on. Tensors are dense and aligned by then, so this need not hold strides.
struct Key {
  std::array<std::array<int64_t, 4>, 3> shapes;
  Pair stride;
  Pair padding;
  Pair dilation;
  ConvRole computed;
  DType dtype;
  MemoryFormat format;
  bool tensor_cores;
  bool deterministic;
  bool timed;

  auto operator<=>(const Key&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct Plan {
  // What it was made from, which cuDNN does not promise to have copied.
  std::shared_ptr<const std::vector<Descriptor>> graph;
  Descriptor configuration;
  Descriptor descriptor{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
  int64_t workspace_bytes = 0;
};

// A plan must not run on two threads at once, so the plans go with the handle.
struct Cudnn {
  explicit Cudnn(CudaStream&) { CheckCudnn(cudnnCreate(&handle), "start"); }

  cudnnHandle_t handle = nullptr;
  cudaStream_t stream = nullptr;
  PlanCache<Key, Plan> plans{kCachedPlans};
};

struct OperationNames {
  cudnnBackendDescriptorType_t type;
  std::array<cudnnBackendAttributeName_t, 3> tensors;  // By role.
  cudnnBackendAttributeName_t convolution;
  cudnnBackendAttributeName_t alpha;
  cudnnBackendAttributeName_t beta;
};

// By the role that is computed.
constexpr std::array<OperationNames, 3> kOperations{{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
}};

cudnnDataType_t TypeOf(DType dtype) {
  if (IsHalf(dtype)) return dtype == DType::kFloat16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
  return dtype == DType::kFloat32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;
}

// The graph of one convolution, and then its parts. Empty if cuDNN refuses any.
std::vector<Descriptor> Describe(cudnnHandle_t handle, const Key& key) {
  const OperationNames& names = kOperations[key.computed];
  Descriptor operation(names.type);
  std::vector<Descriptor> parts;
  parts.emplace_back(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  const cudnnDataType_t type = TypeOf(key.dtype);
  for (int role = 0; role < 3; ++role) {
    const Dims shape(key.shapes[role].begin(), key.shapes[role].end());
    Descriptor& tensor = parts.emplace_back(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    tensor.Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, &type)
        .SetList(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
        .SetList(CUDNN_ATTR_TENSOR_STRIDES, StridesFor(shape, key.format))
        .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, kIds[role])
        .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, kAlignment);
    if (!tensor.Finalize()) return {};
    operation.Set(names.tensors[role], tensor);
  }
  const cudnnDataType_t compute = TypeOf(ComputeType(key.dtype));
  const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
  Descriptor& convolution = parts.emplace_back(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  convolution.Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &compute)
      .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, &mode)
      .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 2)
      .SetList(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, key.padding)
      .SetList(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, key.padding)
      .SetList(CUDNN_ATTR_CONVOLUTION_DILATIONS, key.dilation)
      .SetList(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, key.stride);
  if (!convolution.Finalize()) return {};
  operation.Set(names.convolution, convolution);
  VisitFloatType(key.dtype, [&]<class T>(T zero) {
    const T one = 1;
    const auto factor_type = sizeof(T) == sizeof(double) ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT;
    operation.Set(names.alpha, factor_type, &one).Set(names.beta, factor_type, &zero);
  });
  if (!operation.Finalize()) return {};
  if (!parts[0]
           .Set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
           .Set(kGraphHandle, CUDNN_TYPE_HANDLE, &handle)
           .Finalize())
    return {};
  parts.push_back(std::move(operation));
  return parts;
}

bool IsAllowed(const Descriptor& configuration, const Key& key) {
  const std::vector<Descriptor> engine =
      configuration.GetDescriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
  if (engine.empty()) return false;
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  notes.resize(engine[0].Get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                             notes.data(), std::ssize(notes)));
  std::vector<cudnnBackendBehaviorNote_t> habits(CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  habits.resize(engine[0].Get(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                              habits.data(), std::ssize(habits)));
  const auto has = [&](cudnnBackendNumericalNote_t note) {
    return std::ranges::count(notes, note) > 0;
  };
  // Code that is compiled for a plan is slow to get, and would die with it under a captured graph.
  return std::ranges::count(habits, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0 &&
         !has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) &&
         (key.tensor_cores || !has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE)) &&
         (!key.deterministic || !has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC));
}

// Calls `wants_more` with each plan that the key allows, likely best first, until it says no.
void ForEachPlan(cudnnHandle_t handle, const Key& key,
                 FunctionRef<bool(std::shared_ptr<const Plan>)> wants_more) {
  const auto graph = std::make_shared<const std::vector<Descriptor>>(Describe(handle, key));
  if (graph->empty()) return;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph->front())
        .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, &mode);
    if (!heuristics.Finalize()) continue;
    for (Descriptor& configuration :
         heuristics.GetDescriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                   CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostConfigurations)) {
      if (!IsAllowed(configuration, key)) continue;
      auto plan = std::make_shared<Plan>(Plan{graph, std::move(configuration)});
      plan->descriptor.Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, plan->configuration)
          .Set(kPlanHandle, CUDNN_TYPE_HANDLE, &handle);
      if (!plan->descriptor.Finalize()) continue;
      plan->descriptor.Get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
                           &plan->workspace_bytes);
      if (plan->workspace_bytes <= kLargestWorkspace && !wants_more(std::move(plan))) return;
    }
  }
}

cudnnStatus_t Execute(cudnnHandle_t handle, Stream& stream, const Plan& plan,
                      const Addresses& addresses) {
  const Ref<Buffer> workspace =
      plan.workspace_bytes > 0 ? stream.allocator().Allocate(plan.workspace_bytes) : Ref<Buffer>();
  void* const room = workspace ? workspace->data() : nullptr;
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.SetList(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, kIds)
      .Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses.data(),
           std::ssize(addresses))
      .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, &room);
  CheckCudnn(cudnnBackendFinalize(pack.get()), "take the tensors' addresses");
  return cudnnBackendExecute(handle, plan.descriptor.get(), pack.get());
}

double Milliseconds(cudnnHandle_t handle, CudaStream& stream, const Plan& plan,
                    const Addresses& addresses) {
  const CudaEvent start(stream.context(), stream.handle(), true);
  for (int run = 0; run < kTimedRuns; ++run)
    CheckCudnn(Execute(handle, stream, plan, addresses), "convolve");
  const CudaEvent end(stream.context(), stream.handle(), true);
  // Keeps the host lock: taking it back while holding the handle could deadlock.
  Check(cudaEventSynchronize(end.handle()), "time a convolution");
  return end.MillisecondsSince(start);
}

// Each plan is tried on the real tensors, since some refuse only then, or want too much memory.
std::shared_ptr<const Plan> Search(cudnnHandle_t handle, CudaStream& stream, const Key& key,
                                   const Addresses& addresses) {
  std::shared_ptr<const Plan> best;
  double best_time = HUGE_VAL;
  int tried = 0;
  std::exception_ptr out_of_memory;
  ForEachPlan(handle, key, [&](std::shared_ptr<const Plan> plan) {
    try {
      const cudnnStatus_t status = Execute(handle, stream, *plan, addresses);
      if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return true;
      CheckCudnn(status, "convolve");
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kOutOfMemory) throw;
      out_of_memory = std::current_exception();
      return true;
    }
    const double time = key.timed ? Milliseconds(handle, stream, *plan, addresses) : 0;
    if (time < best_time) std::tie(best, best_time) = std::pair(std::move(plan), time);
    return key.timed && ++tried < kTimedPlans;
  });
  if (!best && out_of_memory) std::rethrow_exception(out_of_memory);
  return best;
}

// All three tensors get one format, since few engines mix them.
MemoryFormat FormatFor(const ConvProblem& problem) {
  const auto channels_last = [&](ConvRole role) {
    const TensorArg& arg = *problem.tensors[role];
    return arg.strides[1] == 1 && arg.shape[1] > 1 && arg.shape[2] * arg.shape[3] > 1;
  };
  const bool last = problem.tensors[kConvInput]->dtype != DType::kFloat64 &&
                    (channels_last(kConvInput) || channels_last(kConvOutput));
  return last ? MemoryFormat::kChannelsLast : MemoryFormat::kContiguous;
}

}  // namespace

bool ConvolveWithCudnn(const ConvProblem& problem) {
  CudaStream& stream = CudaStream::Of(problem.stream);
  const ConvAttrs& attrs = problem.attrs;
  const TensorArg& out = *problem.tensors[problem.computed];
  const AcceleratorSettings& settings = Settings();
  // Timing could choose another engine in each process, so determinism rules it out.
  Key key{{},
          attrs.stride,
          attrs.padding,
          attrs.dilation,
          problem.computed,
          out.dtype,
          FormatFor(problem),
          out.dtype != DType::kFloat32 || settings.convolution_tf32,
          settings.deterministic,
          settings.time_algorithms && !settings.deterministic};
  for (const Pair& pair : {attrs.stride, attrs.padding, attrs.dilation}) {
    if (std::max(pair[0], pair[1]) > INT32_MAX) return false;
  }

  Addresses addresses;
  std::array<Ref<Buffer>, 3> copies;
  const auto copy_of = [&](int role) {
    const Dims& shape = problem.tensors[role]->shape;
    return TensorArg{
        copies[role]->data(), shape, StridesFor(shape, key.format), out.dtype, true, 0, out.device};
  };
  for (int role = 0; role < 3; ++role) {
    const TensorArg& arg = *problem.tensors[role];
    std::ranges::copy(arg.shape, key.shapes[role].begin());
    addresses[role] = arg.data;
    if (reinterpret_cast<uintptr_t>(arg.data) % kAlignment == 0 &&
        IsContiguous(arg.shape, arg.strides, key.format))
      continue;
    copies[role] = stream.allocator().Allocate(CheckedMul(arg.numel(), SizeOf(arg.dtype)));
    addresses[role] = copies[role]->data();
    if (role != problem.computed) Copy(stream, copy_of(role), arg);
  }

  const bool done = WithLibrary<Cudnn>(stream, [&](Cudnn& cudnn) {
    if (cudnn.stream != stream.handle())
      CheckCudnn(cudnnSetStream(cudnn.handle, stream.handle()), "select a stream");
    cudnn.stream = stream.handle();
    bool ran = false;
    const std::shared_ptr<const Plan> plan = cudnn.plans.Get(key, [&] {
      Key searched = key;
      searched.timed = key.timed && !stream.is_capturing();
      // After timing, the result must still be that of the chosen engine.
      ran = !searched.timed;
      return Search(cudnn.handle, stream, searched, addresses);
    });
    if (plan && !ran) CheckCudnn(Execute(cudnn.handle, stream, *plan, addresses), "convolve");
    return plan != nullptr;
  });
  if (done && copies[problem.computed]) Copy(stream, out, copy_of(problem.computed));
  return done;
}

}  // namespace oneflow::cuda
