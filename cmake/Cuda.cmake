# liboneflow_cuda.so, if there is an nvcc, and for the tests the same sources on an emulated device.

set(ONEFLOW_CUDA AUTO CACHE STRING "Build the CUDA plugin: AUTO, ON or OFF")
set(ONEFLOW_CUDA_ARCHITECTURES "75-real;80-real;86-real;90-real;100-real;120"
    CACHE STRING "As CMAKE_CUDA_ARCHITECTURES")
if(NOT ONEFLOW_CUDA)
  return()
endif()

find_program(NVCC nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
set(lacking "")
if(NVCC)
  file(REAL_PATH "${NVCC}" nvcc_file)
  cmake_path(GET nvcc_file PARENT_PATH cuda_bin)
  cmake_path(GET cuda_bin PARENT_PATH cuda_root)
  execute_process(COMMAND "${NVCC}" --version OUTPUT_VARIABLE nvcc_version)
  string(REGEX MATCH "release ([0-9]+)" nvcc_version "${nvcc_version}")
  if(NOT CMAKE_MATCH_1 GREATER_EQUAL 13)
    list(APPEND lacking "CUDA 13 or later")
  endif()
  find_path(CUDA_INCLUDE_DIR cuda_runtime_api.h HINTS "${cuda_root}/include")
  find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS "${cuda_root}/include")
  foreach(name cudart_static cublas cufft cudnn nvrtc)
    find_library(CUDA_${name} ${name} HINTS "${cuda_root}/lib64" "${cuda_root}/lib")
    if(NOT CUDA_${name})
      list(APPEND lacking lib${name})
    endif()
  endforeach()
  # NCCL itself is loaded when a job first needs it.
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS "${cuda_root}/include")
  if(NOT NCCL_INCLUDE_DIR)
    list(APPEND lacking "NCCL's header")
  endif()
  if(NOT CUDNN_INCLUDE_DIR)
    list(APPEND lacking "cuDNN 9's headers")
  endif()
else()
  set(lacking nvcc)
endif()
if(lacking)
  list(JOIN lacking ", " lacking)
  if(NOT ONEFLOW_CUDA STREQUAL AUTO)
    message(FATAL_ERROR "The CUDA plugin needs: ${lacking}")
  elseif(NVCC)
    message(WARNING "Building without the CUDA plugin, which needs: ${lacking}")
  endif()
  return()
endif()

set(CMAKE_CUDA_COMPILER "${NVCC}")
set(CMAKE_CUDA_ARCHITECTURES ${ONEFLOW_CUDA_ARCHITECTURES})
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
set(CMAKE_CUDA_FLAGS_RELEASE "-O2 -DNDEBUG")
enable_language(CUDA)
# CMake 3.25 does not know that nvcc has C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)

file(GLOB_RECURSE cuda_host_sources CONFIGURE_DEPENDS oneflow/backends/cuda/*.cpp)
file(GLOB_RECURSE cuda_kernel_sources CONFIGURE_DEPENDS oneflow/backends/cuda/*.cu)

add_library(oneflow_cuda_headers INTERFACE)
target_include_directories(oneflow_cuda_headers SYSTEM INTERFACE "${CUDA_INCLUDE_DIR}"
                           "${CUDNN_INCLUDE_DIR}" "${NCCL_INCLUDE_DIR}")
target_link_libraries(oneflow_cuda_headers INTERFACE oneflow_headers)

# Joins files into one string literal, gen/oneflow/<name>.inc, without their includes of each other.
function(oneflow_embed_text name)
  set(text "")
  foreach(file IN LISTS ARGN)
    file(READ "${PROJECT_SOURCE_DIR}/${file}" part)
    string(REGEX REPLACE "#(pragma once|include \"[^\"]*\"|include <emulated_device.h>)" "" part "${part}")
    string(APPEND text "${part}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
  endforeach()
  file(CONFIGURE OUTPUT "${ONEFLOW_GEN_DIR}/oneflow/${name}.inc" CONTENT "R\"text(@text@)text\"\n" @ONLY)
endfunction()

# For NVRTC, so that users need no headers.
set(device_headers platform.cuh elements.cuh number.cuh walk.cuh)
list(TRANSFORM device_headers PREPEND oneflow/backends/cuda/)
oneflow_embed_text(backends/cuda/device_headers ${device_headers})

# Both plugins link these same objects.
add_library(oneflow_cuda_host OBJECT ${cuda_host_sources})
target_link_libraries(oneflow_cuda_host PRIVATE oneflow_cuda_headers)
set_target_properties(oneflow_cuda_host PROPERTIES CXX_VISIBILITY_PRESET hidden)

# The package loads NVIDIA's libraries from its own search path first, so the rpath is a last resort.
function(oneflow_add_cuda_plugin name)
  add_library(${name} MODULE ${ARGN} $<TARGET_OBJECTS:oneflow_cuda_host>)
  target_link_libraries(${name} PRIVATE oneflow oneflow_cuda_headers ${CMAKE_DL_LIBS})
  target_link_options(${name} PRIVATE LINKER:--no-undefined LINKER:-Bsymbolic-functions
                      LINKER:--exclude-libs,ALL)
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden
                        INSTALL_RPATH "$ORIGIN" INSTALL_RPATH_USE_LINK_PATH ON
                        BUILD_WITH_INSTALL_RPATH ON LINKER_LANGUAGE CXX)
endfunction()

oneflow_add_cuda_plugin(oneflow_cuda ${cuda_kernel_sources})
target_link_libraries(oneflow_cuda PRIVATE "${CUDA_cudart_static}" "${CUDA_cublas}" "${CUDA_cudnn}"
                      "${CUDA_cufft}" "${CUDA_nvrtc}" rt pthread)
# The pointwise functors reach the device as constexpr functions.
target_compile_options(
  oneflow_cuda PRIVATE
  $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr -Xcompiler=-fwrapv
  -Xfatbin=-compress-all --compress-mode=size
  -Xptxas=--warn-on-spills $<$<BOOL:${ONEFLOW_WERROR}>:--Werror=all-warnings>>)
install(TARGETS oneflow_cuda LIBRARY DESTINATION oneflow)
if(ONEFLOW_INPLACE)
  oneflow_copy_in_place(inplace_cuda $<TARGET_FILE:oneflow_cuda> liboneflow_cuda.so)
endif()

if(ONEFLOW_BUILD_TESTS)
  include(cmake/CudaEmulator.cmake)
endif()
