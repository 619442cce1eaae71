// The real NVRTC compiles each program. What runs is the same source, built by the host's compiler
// and kept under $XDG_CACHE_HOME/oneflow/emulator.

#include <nvrtc.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string_view>

#include "stand_in.h"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
struct CUlib_st {
  void* module = nullptr;
};

namespace oneflow::emulator {
namespace {

constexpr std::string_view kDeviceHeader =
#include "oneflow/emulated_device_header.inc"
    ;

// A module has its own copies of the index variables, so it is pointed at the emulator's.
constexpr std::string_view kLink = R"(
struct Indices { uint3* thread; uint3* block; dim3* threads; dim3* blocks; } indices;
#define threadIdx (*indices.thread)
#define blockIdx (*indices.block)
#define blockDim (*indices.threads)
#define gridDim (*indices.blocks)
)";

thread_local std::string last_source;
constinit std::atomic<int64_t> compilations{0};

std::filesystem::path CacheFolder() {
  if (const char* cache = std::getenv("XDG_CACHE_HOME"))
    return std::filesystem::path(cache) / "oneflow/emulator";
  const char* home = std::getenv("HOME");
  return (home ? std::filesystem::path(home) / ".cache" : std::filesystem::temp_directory_path()) /
         "oneflow/emulator";
}

// Adds "<kernel>_entry" for each kernel.
std::string ForHost(const std::string& source) {
  std::string text = std::string(kDeviceHeader).append(kLink) + source;
  for (size_t at = 0; (at = source.find("extern \"C\" __global__", at)) != std::string::npos;
       ++at) {
    const size_t end = source.find('(', source.find(") ", at));
    const size_t start = source.rfind(' ', end) + 1;
    const std::string name = source.substr(start, end - start);
    text.append("extern \"C\" { oneflow::emulator::Entry ")
        .append(name)
        .append("_entry(oneflow::cuda::")
        .append(name)
        .append("); }\n");
  }
  return text;
}

void* BuildAndLoad(const std::string& text) {
  std::filesystem::create_directories(CacheFolder());
  const std::string path = CacheFolder() / (std::to_string(std::hash<std::string>()(text)) + ".so");
  if (!std::filesystem::exists(path)) {
    // Other processes may be building the same.
    const std::string built = path + "." + std::to_string(gettid());
    const std::string source = built + ".cpp";
    std::ofstream(source) << text;
    const std::array<const char*, 14> command{ONEFLOW_HOST_COMPILER,
                                              "-std=c++20",
                                              "-shared",
                                              "-fPIC",
                                              "-w",
                                              "-pipe",
                                              "-fno-strict-aliasing",
                                              "-Wl,-Bsymbolic",
                                              "-isystem",
                                              ONEFLOW_CUDA_INCLUDE_DIR,
                                              source.c_str(),
                                              "-o",
                                              built.c_str(),
                                              nullptr};
    pid_t child = 0;
    int status = -1;
    if (posix_spawn(&child, command[0], nullptr, nullptr, const_cast<char**>(command.data()),
                    environ) == 0) {
      while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
      }
    }
    if (status != 0) throw std::runtime_error("the host's compiler failed on " + source);
    std::filesystem::rename(built, path);
    std::filesystem::remove(source);
  }
  void* const module = dlopen(path.c_str(), RTLD_NOW);
  if (!module) throw std::runtime_error(dlerror());
  const std::array<void*, 4> indices{&threadIdx, &blockIdx, &blockDim, &gridDim};
  std::memcpy(dlsym(module, "indices"), indices.data(), sizeof(indices));
  return module;
}

void Nothing() {}

}  // namespace

// So that other libraries get the real one.
asm(".hidden nvrtcCreateProgram");

extern "C" {

// For ctypes.
[[gnu::visibility("default")]] int64_t oneflow_emulator_compilations() { return compilations; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name,
                               int count, const char* const* headers, const char* const* names) {
  static auto* const real =
      Real<decltype(nvrtcCreateProgram)>("libnvrtc.so.13", "nvrtcCreateProgram");
  last_source = source;
  return real(program, source, name, count, headers, names);
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption*, void**,
                                unsigned, cudaLibraryOption*, void**, unsigned) {
  if (std::memcmp(code, "\177ELF", 4) != 0 || last_source.empty())
    return Refuse(cudaErrorInvalidKernelImage,
                  "that is not the cubin that this thread just compiled");
  ++compilations;
  try {
    const std::string source = std::exchange(last_source, {});
    *library = new CUlib_st{TheOptions().stub ? nullptr : BuildAndLoad(ForHost(source))};
    return cudaSuccess;
  } catch (const std::exception& error) {
    return Refuse(cudaErrorInvalidKernelImage, error.what());
  }
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  static Entry stub(Nothing);
  *kernel = static_cast<cudaKernel_t>(
      library->module ? dlsym(library->module, (std::string(name) + "_entry").c_str()) : &stub);
  return *kernel ? cudaSuccess : Refuse(cudaErrorSymbolNotFound, "named symbol not found");
}

// The code stays, since captured launches hold destructors from it.
cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  delete library;
  return cudaSuccess;
}
}

}  // namespace oneflow::emulator
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
