# Runs tools/opgen over the op schemas, and protoc over the format of saved jobs.

set(ONEFLOW_GEN_DIR "${PROJECT_BINARY_DIR}/gen")
set(ONEFLOW_STUB "${ONEFLOW_GEN_DIR}/_C.pyi")

file(GLOB schemas CONFIGURE_DEPENDS oneflow/ops/*.schema)
file(GLOB generator_inputs CONFIGURE_DEPENDS tools/opgen/*.py oneflow/bindings/*.pyi.in)

set(generated_headers "")
set(ONEFLOW_GENERATED_BINDINGS "${ONEFLOW_GEN_DIR}/oneflow/bindings/all_ops.cpp")
foreach(schema IN LISTS schemas)
  cmake_path(GET schema STEM family)
  list(APPEND generated_headers "${ONEFLOW_GEN_DIR}/oneflow/ops/${family}.api.h")
  list(APPEND ONEFLOW_GENERATED_BINDINGS "${ONEFLOW_GEN_DIR}/oneflow/bindings/${family}_ops.cpp")
endforeach()

# The generator leaves unchanged files alone, so a stamp records that it ran.
set(stamp "${ONEFLOW_GEN_DIR}/opgen.stamp")
add_custom_command(
  OUTPUT "${stamp}"
  BYPRODUCTS ${generated_headers} ${ONEFLOW_GENERATED_BINDINGS} "${ONEFLOW_STUB}"
  COMMAND "${Python_EXECUTABLE}" -B tools/opgen --out "${ONEFLOW_GEN_DIR}" ${schemas}
  COMMAND "${CMAKE_COMMAND}" -E touch "${stamp}"
  DEPENDS ${schemas} ${generator_inputs}
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  COMMENT "Generating ops from their schemas"
  VERBATIM)

set(ONEFLOW_JOB_MESSAGES "${ONEFLOW_GEN_DIR}/oneflow/graph/job.pb.cc")
add_custom_command(
  OUTPUT "${ONEFLOW_JOB_MESSAGES}" "${ONEFLOW_GEN_DIR}/oneflow/graph/job.pb.h"
  COMMAND "${CMAKE_COMMAND}" -E make_directory "${ONEFLOW_GEN_DIR}"
  COMMAND "${PROTOC}" "--cpp_out=${ONEFLOW_GEN_DIR}" oneflow/graph/job.proto
  DEPENDS oneflow/graph/job.proto
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  VERBATIM)
set_source_files_properties("${ONEFLOW_JOB_MESSAGES}" PROPERTIES COMPILE_FLAGS -w)

file(GLOB shared_headers CONFIGURE_DEPENDS oneflow/base/*.h oneflow/device/*.h oneflow/dispatch/*.h)
set(build_id "${ONEFLOW_GEN_DIR}/oneflow/base/build_id.h")
add_custom_command(
  OUTPUT "${build_id}"
  COMMAND "${CMAKE_COMMAND}" "-DHEADERS=${shared_headers}" "-DOUTPUT=${build_id}" -P cmake/BuildId.cmake
  DEPENDS ${shared_headers} cmake/BuildId.cmake
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  VERBATIM)

add_custom_target(oneflow_generated DEPENDS "${stamp}" "${ONEFLOW_JOB_MESSAGES}" "${build_id}")
