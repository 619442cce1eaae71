#pragma once

#include <string>

namespace oneflow::cuda {

// Machine code for an architecture such as 90, or PTX if that is newer than NVRTC. The source may
// use platform.cuh, elements.cuh, number.cuh and walk.cuh, and includes nothing.
std::string CompileForDevice(const std::string& source, int architecture);

}  // namespace oneflow::cuda
