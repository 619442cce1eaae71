#pragma once

#include <array>
#include <optional>

#include "oneflow/base/dtype.h"

// The switches that `with` blocks flip. Each thread has its own.
namespace oneflow {

// Whether this thread records history. Never in inference mode.
bool GradEnabled();
void SetGradEnabled(bool enabled);

class GradModeScope {
 public:
  explicit GradModeScope(bool enabled);
  GradModeScope(const GradModeScope&) = delete;
  GradModeScope& operator=(const GradModeScope&) = delete;
  ~GradModeScope() { SetGradEnabled(previous_); }

 private:
  bool previous_;
};

bool InferenceModeEnabled();
void SetInferenceMode(bool enabled);

// Whether a copy between the host and a device may return before it is done.
bool CopiesWithoutWaiting();

class NonBlockingScope {
 public:
  explicit NonBlockingScope(bool non_blocking);
  NonBlockingScope(const NonBlockingScope&) = delete;
  NonBlockingScope& operator=(const NonBlockingScope&) = delete;
  ~NonBlockingScope();

 private:
  bool previous_;
};

// For each type of device, the dtype that autocast lowers to while it is on.
using AutocastDTypes = std::array<std::optional<DType>, 4>;
AutocastDTypes& ThreadAutocast();

class NoAutocastScope {
 public:
  NoAutocastScope() : previous_(ThreadAutocast()) { ThreadAutocast() = {}; }
  NoAutocastScope(const NoAutocastScope&) = delete;
  NoAutocastScope& operator=(const NoAutocastScope&) = delete;
  ~NoAutocastScope() { ThreadAutocast() = previous_; }

 private:
  AutocastDTypes previous_;
};

}  // namespace oneflow
