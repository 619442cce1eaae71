// Descriptors, heuristics and plans are the real cuDNN's, made for the device of h100_device.json.
// That file was written from the H100's specifications, not dumped from one. Only the handle and
// the execution are stand-ins.

#include <algorithm>
#include <map>
#include <mutex>
#include <string_view>

#include "convolution.h"
#include "stand_in.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#include <cudnn_graph.h>

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
struct cudnnContext {
  cudaStream_t stream = nullptr;
};

namespace oneflow::emulator {
namespace {

using Descriptor = cudnnBackendDescriptor_t;
using Name = cudnnBackendAttributeName_t;
using Type = cudnnBackendAttributeType_t;

constexpr const char* kLibrary = "libcudnn.so.9";
constexpr std::string_view kDevice =
#include "oneflow/emulated_device_description.inc"
    ;

cudnnStatus_t RealSet(Descriptor descriptor, Name name, Type type, int64_t count,
                      const void* values) {
  static auto* const real =
      Real<decltype(cudnnBackendSetAttribute)>(kLibrary, "cudnnBackendSetAttribute");
  return real(descriptor, name, type, count, values);
}

cudnnStatus_t RealGet(Descriptor descriptor, Name name, Type type, int64_t room, int64_t* count,
                      void* values) {
  static auto* const real =
      Real<decltype(cudnnBackendGetAttribute)>(kLibrary, "cudnnBackendGetAttribute");
  return real(descriptor, name, type, room, count, values);
}

template <class T>
T Attribute(Descriptor descriptor, Name name, Type type = CUDNN_TYPE_INT64, int64_t room = 1) {
  T value{};
  int64_t count = 0;
  if (RealGet(descriptor, name, type, room, &count, &value) != CUDNN_STATUS_SUCCESS)
    throw std::runtime_error("cuDNN withheld attribute " + std::to_string(name));
  return value;
}

cudnnStatus_t DescribeDevice(Descriptor properties) {
  return RealSet(properties, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                 kDevice.size(), kDevice.data());
}

cudnnStatus_t SetDevice(Descriptor descriptor, Name name) {
  static const Descriptor device = [] {
    Descriptor made = nullptr;
    cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &made);
    DescribeDevice(made);
    cudnnBackendFinalize(made);
    return made;
  }();
  return RealSet(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &device);
}

// Follows a convolution from its operation to the graph, heuristics, configuration and plan.
struct Trail {
  Convolution convolution{};
  int64_t notes = 0;  // One bit for each cudnnBackendNumericalNote_t of the engine.
  // What cuDNN does not give back: a tensor's alignment, or a convolution's mode.
  int64_t unreadable = 0;
};

struct Trails {
  std::mutex mutex;
  std::map<Descriptor, Trail> of;
};

Trails& TheTrails() {
  static auto* const trails = new Trails;
  return *trails;
}

// Nor does it give back what a variant pack holds, so each thread notes its latest.
struct Pack {
  Descriptor descriptor;
  std::array<int64_t, 3> ids;
  std::array<void*, 3> addresses;
  void* workspace;
};
constinit thread_local Pack last_pack{};

void NotePackAttribute(Descriptor pack, Name name, int64_t count, const void* values) {
  if (last_pack.descriptor != pack) last_pack = {pack};
  const size_t bytes = std::min<size_t>(count, last_pack.ids.size()) * sizeof(int64_t);
  if (name == CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS) std::memcpy(last_pack.ids.data(), values, bytes);
  if (name == CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)
    std::memcpy(static_cast<void*>(last_pack.addresses.data()), values, bytes);
  if (name == CUDNN_ATTR_VARIANT_PACK_WORKSPACE)
    last_pack.workspace = *static_cast<void* const*>(values);
}

constinit std::atomic<int64_t> last_notes{0};

Convolution::Tensor ReadTensor(Descriptor tensor) {
  static const std::map<cudnnDataType_t, cudaDataType> kTypes{{CUDNN_DATA_FLOAT, CUDA_R_32F},
                                                              {CUDNN_DATA_DOUBLE, CUDA_R_64F},
                                                              {CUDNN_DATA_HALF, CUDA_R_16F},
                                                              {CUDNN_DATA_BFLOAT16, CUDA_R_16BF}};
  return {
      Attribute<std::array<int64_t, 4>>(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 4),
      Attribute<std::array<int64_t, 4>>(tensor, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, 4),
      kTypes.at(
          Attribute<cudnnDataType_t>(tensor, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE)),
      Attribute<int64_t>(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID),
      TheTrails().of.at(tensor).unreadable};
}

void NoteOperationAttribute(Convolution& convolution, Name name, Type type, const void* value) {
  const auto factor = [&] {
    return Read(value, type == CUDNN_TYPE_DOUBLE ? CUDA_R_64F : CUDA_R_32F, 0);
  };
  const auto part = [&] { return *static_cast<const Descriptor*>(value); };
  const auto pair = [&](Name which) {
    return Attribute<std::array<int64_t, 2>>(part(), which, CUDNN_TYPE_INT64, 2);
  };
  // Each direction numbers its attributes alike: alpha, beta, convolution, weight, input, output.
  const int offset = name - CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA;
  convolution.computed = std::array{2, 0, 1}[offset / 6];
  if (offset % 6 == 0) convolution.alpha = factor();
  if (offset % 6 == 1) convolution.beta = factor();
  if (offset % 6 == 2) {
    convolution.stride = pair(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
    convolution.padding = pair(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
    convolution.dilation = pair(CUDNN_ATTR_CONVOLUTION_DILATIONS);
    convolution.flips = TheTrails().of.at(part()).unreadable == CUDNN_CONVOLUTION;
  }
  if (offset % 6 >= 3)
    convolution.tensors[std::array{1, 0, 2}[offset % 6 - 3]] = ReadTensor(part());
}

int64_t NotesOf(Descriptor configuration) {
  Descriptor engine = nullptr;
  cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine);
  int64_t count = 0;
  RealGet(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count,
          &engine);
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  RealGet(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes.size(), &count,
          notes.data());
  cudnnBackendDestroyDescriptor(engine);
  int64_t bits = 0;
  for (int64_t i = 0; i < count; ++i) bits |= int64_t{1} << notes[i];
  return bits;
}

bool IsUsable(const Convolution::Tensor& tensor, const void* address) {
  int64_t extent = 1;
  for (int dim = 0; dim < 4; ++dim) extent += (tensor.sizes[dim] - 1) * tensor.strides[dim];
  return reinterpret_cast<uintptr_t>(address) % tensor.alignment == 0 &&
         IsOnCurrentDevice(address, extent * SizeOf(tensor.type));
}

}  // namespace

// So that cuDNN never calls these in place of its own.
asm(".hidden cudnnCreate, cudnnSetStream, cudnnBackendSetAttribute, cudnnBackendGetAttribute\n"
    ".hidden cudnnBackendDestroyDescriptor, cudnnBackendExecute");

extern "C" {

// For ctypes: the Trail::notes of the last convolution.
[[gnu::visibility("default")]] int64_t oneflow_emulator_engine_notes() { return last_notes; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(Descriptor descriptor, Name name, Type type, int64_t count,
                                       const void* values) {
  if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return CUDNN_STATUS_SUCCESS;
  if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE)
    return SetDevice(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  if (name == CUDNN_ATTR_DEVICEPROP_DEVICE_ID) return DescribeDevice(descriptor);
  if (const cudnnStatus_t status = RealSet(descriptor, name, type, count, values)) return status;
  Trails& trails = TheTrails();
  if (name >= CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS && name <= CUDNN_ATTR_VARIANT_PACK_WORKSPACE) {
    NotePackAttribute(descriptor, name, count, values);
  } else if (name == CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT || name == CUDNN_ATTR_CONVOLUTION_CONV_MODE) {
    const std::lock_guard lock(trails.mutex);
    trails.of[descriptor].unreadable = type == CUDNN_TYPE_INT64
                                           ? *static_cast<const int64_t*>(values)
                                           : *static_cast<const int*>(values);
  } else if (name >= CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA &&
             name <= CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY) {
    const std::lock_guard lock(trails.mutex);
    NoteOperationAttribute(trails.of[descriptor].convolution, name, type, values);
  } else if (name == CUDNN_ATTR_OPERATIONGRAPH_OPS ||
             name == CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH ||
             name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG) {
    const Descriptor source = *static_cast<const Descriptor*>(values);
    const int64_t notes = name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG ? NotesOf(source) : 0;
    const std::lock_guard lock(trails.mutex);
    trails.of[descriptor] = {trails.of.at(source).convolution, notes};
  }
  return name == CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH
             ? SetDevice(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP)
             : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(Descriptor descriptor, Name name, Type type, int64_t room,
                                       int64_t* count, void* values) {
  const cudnnStatus_t status = RealGet(descriptor, name, type, room, count, values);
  if (status == CUDNN_STATUS_SUCCESS && name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    Trails& trails = TheTrails();
    const std::lock_guard lock(trails.mutex);
    for (int64_t i = 0; i < std::min(room, *count); ++i)
      trails.of[static_cast<Descriptor*>(values)[i]] = trails.of.at(descriptor);
  }
  return status;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(Descriptor descriptor) {
  static auto* const real =
      Real<decltype(cudnnBackendDestroyDescriptor)>(kLibrary, "cudnnBackendDestroyDescriptor");
  const std::lock_guard lock(TheTrails().mutex);
  TheTrails().of.erase(descriptor);
  return real(descriptor);
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, Descriptor plan, Descriptor pack) {
  const Trail trail = [&] {
    const std::lock_guard lock(TheTrails().mutex);
    return TheTrails().of.at(plan);
  }();
  if (last_pack.descriptor != pack) return CUDNN_STATUS_BAD_PARAM;
  const std::array ids = last_pack.ids;
  const std::array given = last_pack.addresses;
  std::array<void*, 3> addresses{};
  for (int role = 0; role < 3; ++role) {
    const Convolution::Tensor& tensor = trail.convolution.tensors[role];
    const size_t index = std::ranges::find(ids, tensor.id) - ids.begin();
    if (index == ids.size() || !IsUsable(tensor, given[index])) return CUDNN_STATUS_BAD_PARAM;
    addresses[role] = given[index];
  }
  const auto workspace_bytes = Attribute<int64_t>(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
  void* const workspace = last_pack.workspace;
  if (workspace_bytes > 0 && !IsOnCurrentDevice(workspace, workspace_bytes))
    return CUDNN_STATUS_BAD_PARAM;
  last_notes = trail.notes;
  const auto work = [=] {
    if (workspace_bytes > 0) std::memset(workspace, 0xff, workspace_bytes);
    trail.convolution.Run(addresses);
  };
  return QueueLibraryCall(handle->stream, work) == cudaSuccess ? CUDNN_STATUS_SUCCESS
                                                               : CUDNN_STATUS_EXECUTION_FAILED;
}
}

}  // namespace oneflow::emulator
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
