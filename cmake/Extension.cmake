# oneflow._C: the written bindings and the generated ones.

file(GLOB_RECURSE binding_sources CONFIGURE_DEPENDS oneflow/bindings/*.cpp)
Python_add_library(_C MODULE WITH_SOABI ${binding_sources} ${ONEFLOW_GENERATED_BINDINGS})
target_link_libraries(_C PRIVATE oneflow deps::deflate deps::dlpack deps::zlib)
set_target_properties(_C PROPERTIES CXX_VISIBILITY_PRESET hidden INSTALL_RPATH "$ORIGIN"
                      INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS _C LIBRARY DESTINATION oneflow)
install(FILES "${ONEFLOW_STUB}" DESTINATION oneflow)

# Copies a built file into python/oneflow. Renaming it into place spares running processes.
function(oneflow_copy_in_place target source name)
  set(destination "${PROJECT_SOURCE_DIR}/python/oneflow/${name}")
  add_custom_command(
    OUTPUT "${destination}"
    COMMAND "${CMAKE_COMMAND}" -E copy "${source}" "${destination}.staging"
    COMMAND "${CMAKE_COMMAND}" -E rename "${destination}.staging" "${destination}"
    DEPENDS "${source}" ${ARGN}
    COMMENT "Copying ${name} into python/oneflow"
    VERBATIM)
  add_custom_target(${target} ALL DEPENDS "${destination}")
endfunction()

if(ONEFLOW_INPLACE)
  oneflow_copy_in_place(inplace_core $<TARGET_FILE:oneflow> liboneflow.so)
  oneflow_copy_in_place(inplace_extension $<TARGET_FILE:_C> _C.${Python_SOABI}.so)
  oneflow_copy_in_place(inplace_stub "${ONEFLOW_STUB}" _C.pyi oneflow_generated)
endif()
