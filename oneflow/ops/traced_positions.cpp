#include "oneflow/ops/traced_positions.h"

#include "oneflow/base/host.h"

namespace oneflow::ops {
namespace {

constinit thread_local TracedPositions* watcher = nullptr;

}  // namespace

TracedPositions::TracedPositions() { watcher = this; }
TracedPositions::~TracedPositions() { watcher = nullptr; }

void TracedPositions::NoteCopy(const Tensor& copy, const Tensor& source) {
  if (!watcher || !Tracing()) return;
  watcher->copies_[&copy.storage()] = {copy.impl()->storage, source.impl()->storage,
                                       copy.storage().writes(), Host().user_line()};
}

void TracedPositions::NoteAssignment(const Tensor& target, const Tensor& value) {
  if (!watcher || !Tracing()) return;
  const auto found = watcher->copies_.find(&value.storage());
  if (found != watcher->copies_.end() && found->second.source == target.impl()->storage)
    found->second.writes_kept = value.storage().writes();
}

void TracedPositions::RequireNoLostWrites() const {
  for (const auto& [storage, copy] : copies_) {
    Require<ErrorKind::kTracing>(
        storage->writes() == copy.writes_kept,
        "in a graph, x[i] with a 0-dim tensor i is a copy, so a write to it would not reach x. "
        "Assign to x[i] or x[i, j] instead, or clone it first\n  at ",
        copy.line);
  }
}

}  // namespace oneflow::ops
