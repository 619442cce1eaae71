# oneflow_tests: one GoogleTest binary from everything under tests/cpp.

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS tests/cpp/*.cpp)
# Without sources there is no binary, and it is `tools/dev test` that fails, not the build.
if(test_sources)
  add_executable(oneflow_tests EXCLUDE_FROM_ALL ${test_sources})
  target_link_libraries(oneflow_tests PRIVATE oneflow oneflow_libraries GTest::gmock
                        GTest::gtest_main)
endif()
