#pragma once

#include "oneflow/backends/cuda/device_context.h"

// NCCL is loaded by the first of these calls. They are those of Accelerator.
namespace oneflow::cuda {

std::string NewNcclInvitation(DeviceContext& context);
std::unique_ptr<DeviceCommunicator> NewNcclCommunicator(DeviceContext& context,
                                                        const std::string& invitation, int64_t size,
                                                        int64_t member,
                                                        Accelerator::KeepWaiting keep_waiting);

}  // namespace oneflow::cuda
