#include "oneflow/autograd/trace_journal.h"

#include "oneflow/autograd/variable.h"
#include "oneflow/ops/copy.h"

namespace oneflow::autograd {
namespace {

constinit thread_local TraceJournal* journal = nullptr;

}  // namespace

TraceJournal::TraceJournal() { journal = this; }

TraceJournal::~TraceJournal() {
  journal = nullptr;
  RestoreBindings();
  for (Entry& entry : histories_.list) {
    SetHistory(entry.tensor, std::move(entry.history));
    entry.tensor.impl()->requires_grad = entry.requires_grad;
  }
  for (Entry& entry : grads_.list) ExchangeGrad(entry.tensor, std::move(entry.value));
}

TraceJournal::Entry* TraceJournal::Entries::Add(const Tensor& tensor) {
  if (!known.insert(tensor.impl()).second) return nullptr;
  list.push_back({.tensor = tensor});
  return &list.back();
}

TraceJournal* TraceJournal::For(const Tensor& tensor) {
  if (!journal || !Tracing()) return nullptr;
  const bool outside =
      tensor.storage().trace() != ActiveTrace() || journal->bindings_.known.contains(tensor.impl());
  return outside ? journal : nullptr;
}

void TraceJournal::BeforeGradUse(const Tensor& tensor) {
  TraceJournal* self = For(tensor);
  if (Entry* entry = self ? self->grads_.Add(tensor) : nullptr) {
    entry->value = ExchangeGrad(tensor, {});
  }
}

void TraceJournal::BeforeNewHistory(const Tensor& tensor) {
  TraceJournal* self = For(tensor);
  if (Entry* entry = self ? self->histories_.Add(tensor) : nullptr) {
    entry->history = RecordedHistory(tensor);
    entry->requires_grad = tensor.impl()->requires_grad;
  }
}

void TraceJournal::BeforeRebind(const Tensor& tensor) {
  TraceJournal* self = For(tensor);
  if (Entry* entry = self ? self->bindings_.Add(tensor) : nullptr) {
    entry->value = tensor.Detached();
    entry->view = tensor.impl()->view;
  }
}

void TraceJournal::RestoreBindings() {
  for (Entry& entry : std::exchange(bindings_, {}).list) {
    TensorImpl& impl = *entry.tensor.impl();
    impl.Rebind(entry.value.meta(), entry.value.impl()->storage, entry.value.offset());
    impl.view = std::move(entry.view);
  }
}

void TraceJournal::TraceRebindsAsWrites() {
  const GradModeScope no_grad(false);
  // All are read before any is written, since two tensors may have swapped their memory.
  std::vector<std::pair<Tensor, Tensor>> copies;
  for (const Entry& entry : bindings_.list) {
    const Tensor& now = entry.tensor;
    const Tensor& before = entry.value;
    // A view that the trace made of a captured tensor may change its own layout freely.
    if (&now.storage() == &before.storage() && (entry.view.base || now.meta() == before.meta()) &&
        (entry.view.base || now.offset() == before.offset())) {
      continue;
    }
    if (now.shape() != before.shape() || now.dtype() != before.dtype() ||
        now.device() != before.device()) {
      FailTracing(Join({"a ", before.dtype(), " tensor of shape ", before.shape(),
                        " from outside the graph was changed in place to ", now.dtype(),
                        " of shape ", now.shape(), ", which cannot be repeated on each call"}));
    }
    copies.emplace_back(before, ops::Clone(now));
  }
  RestoreBindings();
  for (const auto& [memory, value] : copies) ops::CopyInPlace(memory, value);
}

}  // namespace oneflow::autograd
