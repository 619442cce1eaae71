#include "oneflow/backends/cuda/cudnn_descriptor.h"

#include <array>

#include "oneflow/backends/cuda/check.h"
#include "oneflow/base/error.h"

namespace oneflow::cuda {

void CheckCudnn(cudnnStatus_t status, const char* action) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  cudaGetLastError();
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size() - 1);
  Throw(status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ? ErrorKind::kOutOfMemory
                                                                       : ErrorKind::kRuntime,
        {"cuDNN failed to ", action, ": ", std::string_view(cudnnGetErrorString(status)), " ",
         std::string_view(detail.data())});
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t made = nullptr;
  CheckCudnn(cudnnBackendCreateDescriptor(type, &made), "create a descriptor");
  handle_.reset(made);
}

Descriptor& Descriptor::Set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                            const void* values, int64_t count) {
  CheckCudnn(cudnnBackendSetAttribute(get(), name, type, count, values), "set an attribute");
  return *this;
}

int64_t Descriptor::Get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                        void* values, int64_t room) const {
  int64_t count = 0;
  CheckCudnn(cudnnBackendGetAttribute(get(), name, type, room, &count, values),
             "read an attribute");
  return count;
}

std::vector<Descriptor> Descriptor::GetDescriptors(cudnnBackendAttributeName_t name,
                                                   cudnnBackendDescriptorType_t type,
                                                   int64_t most) const {
  std::vector<Descriptor> found;
  std::vector<cudnnBackendDescriptor_t> raw(most);
  for (auto& handle : raw) handle = found.emplace_back(type).get();
  int64_t count = 0;
  // Heuristics say in this way that they have nothing to offer.
  if (cudnnBackendGetAttribute(get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, &count,
                               raw.data()) != CUDNN_STATUS_SUCCESS)
    count = 0;
  found.erase(found.begin() + std::min(count, most), found.end());
  return found;
}

// For ctypes: writes cuDNN's description of a device as JSON, with which plans can be made where
// there is none. Returns the length, or -1 on failure or if it needs more than `room` bytes.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] int64_t oneflow_cuda_describe_device(int32_t device,
                                                                               char* text,
                                                                               int64_t room) {
  try {
    const DeviceScope scope(device);
    Descriptor properties(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
    if (!properties.Set(CUDNN_ATTR_DEVICEPROP_DEVICE_ID, CUDNN_TYPE_INT32, &device).Finalize())
      return -1;
    const int64_t length =
        properties.Get(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, nullptr, 0);
    return length <= room ? properties.Get(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                           CUDNN_TYPE_CHAR, text, length)
                          : -1;
  } catch (const std::exception&) {
    return -1;
  }
}

}  // namespace oneflow::cuda
