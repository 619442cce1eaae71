# Language level, optimization and warnings for every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# Only the SIMD loops repay -O3's compile time.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

set(host_options
  # Integer tensors wrap on overflow.
  -fwrapv
  -fno-math-errno
  # A tiny op is mostly calls, so keep them direct and open to inlining.
  -fno-semantic-interposition
  -fno-plt
  -Wall
  -Wextra
  -Wno-missing-field-initializers
  $<$<BOOL:${ONEFLOW_WERROR}>:-Werror>)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${host_options}>")

if(ONEFLOW_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1 -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS")
  add_compile_options(-fsanitize=${ONEFLOW_SANITIZE})
  # Beside ASan, GCC's shared UBSan ignores its log_path.
  add_link_options(-fsanitize=${ONEFLOW_SANITIZE} -static-libubsan LINKER:-Bsymbolic-functions)
endif()
