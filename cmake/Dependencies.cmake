# Finds every dependency, then reports all that are missing in one install line.
#
# Libraries are found by header and file name: Debian's oneDNN CMake package demands OpenCL's
# headers, and OpenBLAS's follows whichever build update-alternatives has picked.

set(missing_packages "")

# Defines the target deps::<name>, or adds its Debian package to missing_packages.
function(oneflow_find_dependency name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PACKAGE;HEADER" "LIBRARY;SUBDIRS")
  string(TOUPPER "${name}" prefix)
  find_path(${prefix}_INCLUDE_DIR "${arg_HEADER}" PATH_SUFFIXES ${arg_SUBDIRS})
  if(arg_LIBRARY)
    find_library(${prefix}_LIBRARY NAMES ${arg_LIBRARY} PATH_SUFFIXES ${arg_SUBDIRS})
  endif()
  if(NOT ${prefix}_INCLUDE_DIR OR (arg_LIBRARY AND NOT ${prefix}_LIBRARY))
    set(missing_packages ${missing_packages} ${arg_PACKAGE} PARENT_SCOPE)
    return()
  endif()
  add_library(deps::${name} INTERFACE IMPORTED)
  target_include_directories(deps::${name} INTERFACE "${${prefix}_INCLUDE_DIR}")
  if(arg_LIBRARY)
    target_link_libraries(deps::${name} INTERFACE "${${prefix}_LIBRARY}")
  endif()
endfunction()

oneflow_find_dependency(dnnl PACKAGE libdnnl-dev HEADER oneapi/dnnl/dnnl.hpp LIBRARY dnnl)
oneflow_find_dependency(hwy PACKAGE libhwy-dev HEADER hwy/highway.h)
oneflow_find_dependency(sleef PACKAGE libsleef-dev HEADER sleef.h LIBRARY sleef)
# The OpenMP build shares oneDNN's thread pool. Fedora calls it openblaso.
oneflow_find_dependency(openblas PACKAGE libopenblas-openmp-dev HEADER openblas_config.h
                        LIBRARY openblaso openblas SUBDIRS openblas-openmp openblas)

# Debian's plain name leads to the pthread build when that is the only one installed.
if(OPENBLAS_LIBRARY)
  file(REAL_PATH "${OPENBLAS_LIBRARY}" openblas_file)
  if(openblas_file MATCHES "openblas-(pthread|serial)")
    list(APPEND missing_packages libopenblas-openmp-dev)
    unset(OPENBLAS_LIBRARY CACHE)
    unset(OPENBLAS_INCLUDE_DIR CACHE)
  endif()
endif()

# The lite runtime registers nothing globally, so it cannot clash with another user of Protobuf.
oneflow_find_dependency(protobuf PACKAGE libprotobuf-dev HEADER google/protobuf/message_lite.h
                        LIBRARY protobuf-lite)
find_program(PROTOC protoc)
if(NOT PROTOC)
  list(APPEND missing_packages protobuf-compiler)
endif()
oneflow_find_dependency(zlib PACKAGE zlib1g-dev HEADER zlib.h LIBRARY z)
oneflow_find_dependency(gloo PACKAGE libgloo-dev HEADER gloo/transport/tcp/device.h LIBRARY gloo)
oneflow_find_dependency(deflate PACKAGE libdeflate-dev HEADER libdeflate.h LIBRARY deflate)
oneflow_find_dependency(kissfft PACKAGE libkissfft-dev HEADER kissfft/kissfft.hh)
oneflow_find_dependency(dlpack PACKAGE libdlpack-dev HEADER dlpack/dlpack.h)

find_package(glog CONFIG QUIET)
if(NOT glog_FOUND)
  list(APPEND missing_packages libgoogle-glog-dev)
endif()

find_package(OpenMP QUIET COMPONENTS CXX)
if(NOT OpenMP_CXX_FOUND)
  list(APPEND missing_packages g++)
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter OPTIONAL_COMPONENTS Development.Module)
if(NOT Python_Development.Module_FOUND)
  list(APPEND missing_packages python3-dev)
endif()

if(ONEFLOW_BUILD_TESTS)
  find_package(GTest CONFIG QUIET)
  if(NOT TARGET GTest::gmock)
    list(APPEND missing_packages libgtest-dev libgmock-dev)
  endif()
endif()

if(missing_packages)
  list(REMOVE_DUPLICATES missing_packages)
  list(JOIN missing_packages " " missing_line)
  message(FATAL_ERROR "OneFlow needs libraries that are not installed. On Debian or Ubuntu, run:\n"
                      "  sudo apt-get install ${missing_line}\n"
                      "Elsewhere, install their equivalents or add them to CMAKE_PREFIX_PATH.")
endif()
