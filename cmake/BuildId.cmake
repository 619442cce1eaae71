# Run with -P: writes to OUTPUT a digest of HEADERS, which the core and its plugins must agree on.

set(digests "")
foreach(header IN LISTS HEADERS)
  file(SHA256 "${header}" digest)
  string(APPEND digests "${digest}")
endforeach()
string(SHA256 id "${digests}")
string(SUBSTRING "${id}" 0 16 id)
file(WRITE "${OUTPUT}" "#pragma once\nnamespace oneflow {\ninline constexpr char kBuildId[] = \"${id}\";\n}\n")
