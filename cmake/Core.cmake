# liboneflow.so: everything under oneflow/ but the bindings and the CUDA plugin.

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" oneflow/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "^oneflow/(bindings|backends/cuda)/")
set(simd_sources ${core_sources})
list(FILTER simd_sources INCLUDE REGEX "^oneflow/backends/cpu/simd/")
list(FILTER core_sources EXCLUDE REGEX "^oneflow/backends/cpu/simd/")

# What any code that includes the core's headers needs.
add_library(oneflow_headers INTERFACE)
target_include_directories(oneflow_headers INTERFACE "${PROJECT_SOURCE_DIR}" "${ONEFLOW_GEN_DIR}")
target_link_libraries(oneflow_headers INTERFACE glog::glog)
add_dependencies(oneflow_headers oneflow_generated)

add_library(oneflow_libraries INTERFACE)
target_link_libraries(oneflow_libraries INTERFACE deps::dnnl deps::hwy deps::sleef
                      deps::openblas deps::protobuf deps::zlib deps::gloo deps::kissfft
                      ${OpenMP_CXX_LIBRARIES} ${CMAKE_DL_LIBS})

set(core_objects "")
function(oneflow_add_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PRIVATE oneflow_headers oneflow_libraries)
  set(core_objects ${core_objects} $<TARGET_OBJECTS:${name}> PARENT_SCOPE)
endfunction()

oneflow_add_objects(oneflow_core ${core_sources} "${ONEFLOW_JOB_MESSAGES}")
# One file holds all OpenMP, so no other can start a second pool by accident.
set_source_files_properties(oneflow/backends/cpu/parallel.cpp
                            PROPERTIES COMPILE_FLAGS "${OpenMP_CXX_FLAGS}")

set(instruction_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  list(APPEND instruction_sets avx2 avx512)
  # Without AES and CLMUL, Highway silently falls back to SSSE3.
  set(flags_avx2 -march=x86-64-v3 -maes -mpclmul)
  set(flags_avx512 -march=x86-64-v4 -maes -mpclmul)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  # Highway's NEON functions inline only into code with this extension, which the loops never use.
  set(flags_baseline -march=armv8-a+crypto)
endif()
if(simd_sources)
  foreach(isa IN LISTS instruction_sets)
    oneflow_add_objects(oneflow_simd_${isa} ${simd_sources})
    target_compile_definitions(oneflow_simd_${isa} PRIVATE ONEFLOW_ISA=${isa}
                               HWY_COMPILE_ONLY_STATIC)
    target_compile_options(oneflow_simd_${isa} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O3>
                           ${flags_${isa}})
  endforeach()
endif()

# The linker keeps the first copy of an inline function, which must be the one that runs on every
# CPU. Listing only object libraries fixes the order: core, baseline, then wider instruction sets.
add_library(oneflow SHARED ${core_objects})
target_link_libraries(oneflow PUBLIC oneflow_headers PRIVATE oneflow_libraries)
target_link_options(oneflow PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined)
# The OpenMP build of OpenBLAS shares its soname with the pthread one: keep its folder in the rpath.
set_target_properties(oneflow PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS oneflow LIBRARY DESTINATION oneflow)
