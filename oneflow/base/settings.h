#pragma once

#include <cstdint>
#include <string_view>

namespace oneflow {

// The value of an environment variable. One that is not set is empty.
std::string_view Environment(const char* name);

// Which results are stored in channel blocks. See Note [Packed storage].
enum class PackingMode : uint8_t {
  kOff,
  kAuto,    // Convolutions start it, and ops on packed inputs keep it up.
  kAlways,  // Every result that can be packed is: for testing that nobody can tell.
};

// Starts from the environment variable ONEFLOW_PACKING: "off", "auto" or "always".
PackingMode GetPackingMode();
void SetPackingMode(PackingMode mode);

// Whether the CPU may convolve by Winograd's method. Starts on, unless ONEFLOW_WINOGRAD is "0".
bool WinogradEnabled();
void SetWinogradEnabled(bool enabled);

// The threads that one CPU kernel uses. Starts from OMP_NUM_THREADS, or else the usable cores.
int NumThreads();
void SetNumThreads(int64_t count);

}  // namespace oneflow
