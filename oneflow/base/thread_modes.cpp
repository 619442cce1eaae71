#include "oneflow/base/thread_modes.h"

#include <utility>

namespace oneflow {
namespace {

struct Modes {
  bool grad = true;
  bool inference = false;
  bool non_blocking = false;
  AutocastDTypes autocast;
};

constinit thread_local Modes modes;

}  // namespace

bool GradEnabled() { return modes.grad && !modes.inference; }
void SetGradEnabled(bool enabled) { modes.grad = enabled; }
GradModeScope::GradModeScope(bool enabled) : previous_(std::exchange(modes.grad, enabled)) {}

bool InferenceModeEnabled() { return modes.inference; }
void SetInferenceMode(bool enabled) { modes.inference = enabled; }

bool CopiesWithoutWaiting() { return modes.non_blocking; }
NonBlockingScope::NonBlockingScope(bool non_blocking)
    : previous_(std::exchange(modes.non_blocking, non_blocking)) {}
NonBlockingScope::~NonBlockingScope() { modes.non_blocking = previous_; }

AutocastDTypes& ThreadAutocast() { return modes.autocast; }

}  // namespace oneflow
