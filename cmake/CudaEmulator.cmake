# build/liboneflow_cuda_emulated.so, which never ships, and the emulator's own tests.

find_package(Boost CONFIG QUIET COMPONENTS context)
if(NOT TARGET Boost::context)
  message(FATAL_ERROR "The CUDA emulator needs Boost.Context: sudo apt-get install libboost-context-dev")
endif()

file(GLOB emulator_sources CONFIGURE_DEPENDS tests/cuda_emulator/*.cpp)
add_library(cuda_emulator OBJECT ${emulator_sources})
target_include_directories(cuda_emulator PUBLIC tests/cuda_emulator/include)
target_link_libraries(cuda_emulator PUBLIC oneflow_cuda_headers Boost::context "${CUDA_cudnn}"
                      "${CUDA_nvrtc}" ${CMAKE_DL_LIBS})
oneflow_embed_text(emulated_device_header tests/cuda_emulator/include/emulated_device.h)
oneflow_embed_text(emulated_device_description tests/cuda_emulator/h100_device.json)
set_property(SOURCE tests/cuda_emulator/nvrtc.cpp PROPERTY COMPILE_DEFINITIONS
             ONEFLOW_HOST_COMPILER="${CMAKE_CXX_COMPILER}" ONEFLOW_CUDA_INCLUDE_DIR="${CUDA_INCLUDE_DIR}")
set_property(SOURCE tests/cuda_emulator/convolution.cpp PROPERTY COMPILE_OPTIONS -O3)

# A source has one language in a CMake directory, so the C++ compiler gets each through a wrapper.
set(wrappers "")
foreach(source IN LISTS cuda_kernel_sources)
  cmake_path(RELATIVE_PATH source BASE_DIRECTORY "${PROJECT_SOURCE_DIR}" OUTPUT_VARIABLE name)
  set(wrapper "${ONEFLOW_GEN_DIR}/emulated/${name}.cpp")
  file(CONFIGURE OUTPUT "${wrapper}" CONTENT "#include \"${name}\"\n")
  list(APPEND wrappers "${wrapper}")
endforeach()

oneflow_add_cuda_plugin(oneflow_cuda_emulated ${wrappers})
target_link_libraries(oneflow_cuda_emulated PRIVATE cuda_emulator)
target_compile_options(oneflow_cuda_emulated PRIVATE -O1 -fno-strict-aliasing -Wno-unknown-pragmas)

file(GLOB emulator_tests CONFIGURE_DEPENDS tests/cuda_emulator/tests/*.cpp)
add_executable(cuda_emulator_tests EXCLUDE_FROM_ALL ${emulator_tests}
               oneflow/backends/cuda/pointwise_source.cpp oneflow/backends/cuda/runtime_compiler.cpp)
target_link_libraries(cuda_emulator_tests PRIVATE cuda_emulator oneflow GTest::gmock GTest::gtest_main)
