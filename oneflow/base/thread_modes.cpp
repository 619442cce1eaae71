#include "oneflow/base/thread_modes.h"

#include <utility>

namespace oneflow {
namespace {

struct Modes {
  bool grad = true;
  bool inference = false;
  AutocastDTypes autocast;
};

constinit thread_local Modes modes;

}  // namespace

bool GradEnabled() { return modes.grad && !modes.inference; }
void SetGradEnabled(bool enabled) { modes.grad = enabled; }
GradModeScope::GradModeScope(bool enabled) : previous_(std::exchange(modes.grad, enabled)) {}

bool InferenceModeEnabled() { return modes.inference; }
void SetInferenceMode(bool enabled) { modes.inference = enabled; }

AutocastDTypes& ThreadAutocast() { return modes.autocast; }

}  // namespace oneflow
