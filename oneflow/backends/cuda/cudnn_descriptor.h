#pragma once

#include <cudnn_graph.h>

#include <memory>
#include <vector>

namespace oneflow::cuda {

// Deprecated in favour of a device description, which older releases of cuDNN 9 lack.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
inline constexpr cudnnBackendAttributeName_t kGraphHandle = CUDNN_ATTR_OPERATIONGRAPH_HANDLE;
inline constexpr cudnnBackendAttributeName_t kPlanHandle = CUDNN_ATTR_EXECUTION_PLAN_HANDLE;
#pragma GCC diagnostic pop

// `action` completes "cuDNN failed to ...".
void CheckCudnn(cudnnStatus_t status, const char* action);

// Owns an object of cuDNN's graph interface.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t get() const { return handle_.get(); }

  Descriptor& Set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                  const void* values, int64_t count = 1);
  Descriptor& Set(cudnnBackendAttributeName_t name, int64_t value) {
    return Set(name, CUDNN_TYPE_INT64, &value);
  }
  Descriptor& Set(cudnnBackendAttributeName_t name, const Descriptor& value) {
    const cudnnBackendDescriptor_t raw = value.get();
    return Set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, &raw);
  }
  Descriptor& SetList(cudnnBackendAttributeName_t name, const auto& integers) {
    return Set(name, CUDNN_TYPE_INT64, integers.data(), std::ssize(integers));
  }

  // False if cuDNN does not support what was described.
  bool Finalize() const { return cudnnBackendFinalize(get()) == CUDNN_STATUS_SUCCESS; }

  // Returns how many values there are, which may be more than `room`.
  int64_t Get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, void* values,
              int64_t room = 1) const;
  std::vector<Descriptor> GetDescriptors(cudnnBackendAttributeName_t name,
                                         cudnnBackendDescriptorType_t type, int64_t most) const;

 private:
  struct Destroy {
    void operator()(void* handle) const { cudnnBackendDestroyDescriptor(handle); }
  };
  std::unique_ptr<void, Destroy> handle_;
};

}  // namespace oneflow::cuda
