#pragma once

#include <string>

namespace oneflow {

// Loads a library of a back end and its kernels, for good. Raises if it cannot be loaded, or was
// built against other headers; nothing is registered then.
void LoadPlugin(const std::string& path);

// A plugin's kernels register themselves as it is loaded, and so must wait for its check. It calls
// these from static initialisers instead.
void DeferUntilPluginIsChecked(void (*registration)(const void*), const void* argument);
void DeclarePluginBuild(const char* build_id);

}  // namespace oneflow
