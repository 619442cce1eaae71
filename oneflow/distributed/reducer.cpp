#include "oneflow/distributed/reducer.h"

#include <algorithm>
#include <numeric>

#include "oneflow/autograd/engine.h"
#include "oneflow/distributed/signature.h"
#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::distributed {
namespace {

using autograd::Grad;
using Kind = Collective::Kind;

// The first bucket is small, so that the network has work early.
constexpr int64_t kFirstBucketBytes = 1 << 20;
constexpr int64_t kAlignment = 64;

std::optional<TensorMeta> TrainedMeta(const Tensor& tensor) {
  if (!tensor.requires_grad()) return std::nullopt;
  return TensorMeta{tensor.shape(), ops::StridesLike(tensor), tensor.dtype(), tensor.device()};
}

std::string LabelOf(size_t bucket, size_t count, std::string_view layout) {
  return Join({"DistributedDataParallel's bucket ", bucket, " (", count, " gradients, layout ",
               Digest(layout) % 1000000000, ")"});
}

Collective Averaging(GroupId group, std::string label) {
  return {.kind = Kind::kAllReduce,
          .group = group,
          .op = ReduceOp::kAverage,
          .label = std::move(label)};
}

}  // namespace

Reducer::Reducer(TensorSpan parameters, const Options& options)
    : options_(options), order_(parameters.size()) {
  for (const Tensor& tensor : parameters) parameters_.push_back({tensor});
  std::iota(order_.rbegin(), order_.rend(), 0);
}

void Reducer::MakeBuckets() {
  buckets_.clear();
  // Buckets that have room. Each takes its place in the order when it is full.
  std::vector<Bucket> filling;
  const auto close = [&](std::vector<Bucket>::iterator bucket) {
    std::string layout;
    for (const size_t index : bucket->members) {
      parameters_[index].bucket = buckets_.size();
      layout += Join({index, parameters_[index].meta->strides});
    }
    bucket->label = LabelOf(buckets_.size(), bucket->members.size(), layout);
    buckets_.push_back(std::move(*bucket));
    filling.erase(bucket);
  };
  for (const size_t index : order_) {
    Parameter& parameter = parameters_[index];
    parameter.meta = TrainedMeta(parameter.tensor);
    if (!parameter.meta) continue;
    const TensorMeta& meta = *parameter.meta;
    auto bucket = std::ranges::find_if(filling, [&](const Bucket& each) {
      const TensorMeta& other = *parameters_[each.members[0]].meta;
      return other.dtype == meta.dtype && other.device == meta.device;
    });
    if (bucket == filling.end()) bucket = filling.emplace(bucket);
    const int64_t step = kAlignment / SizeOf(meta.dtype);
    bucket->members.push_back(index);
    parameter.offset = bucket->length;
    bucket->length += RoundUpTo(Product(meta.shape), step);
    const int64_t limit = buckets_.empty() ? std::min(kFirstBucketBytes, options_.bucket_bytes)
                                           : options_.bucket_bytes;
    if (bucket->length * SizeOf(meta.dtype) >= limit ||
        std::ssize(bucket->members) >= options_.bucket_parameters) {
      close(bucket);
    }
  }
  while (!filling.empty()) close(filling.begin());
}

void Reducer::Prepare(bool averages) {
  if (pass_) return;  // A checkpoint is running the forward pass again.
  is_armed_ = averages;
  bool has_changed = false;
  for (size_t index = 0; index < parameters_.size(); ++index) {
    const Parameter& parameter = parameters_[index];
    has_changed |= parameter.meta != TrainedMeta(parameter.tensor);
    autograd::WatchOf(parameter.tensor) = {weak_from_this(), index};
  }
  if (has_changed) MakeBuckets();
}

// A parameter of two wrappers is averaged by the one that ran last.
bool Reducer::Owns(const Parameter& parameter) const {
  return autograd::WatchOf(parameter.tensor).observer.lock().get() == this;
}

void Reducer::Begin() {
  Require(!pass_ || *pass_ == std::this_thread::get_id(),
          "two threads cannot run backward passes through one DistributedDataParallel at once");
  if (pass_) return;
  autograd::AtEndOfPass([self = shared_from_this()](bool succeeded) { self->End(succeeded); });
  pass_ = std::this_thread::get_id();
}

void Reducer::NoteOutput() {
  if (autograd::PassAccumulates() && !buckets_.empty()) Begin();
}

void Reducer::BeforeGrad(size_t index) {
  if (!parameters_[index].meta || !(is_armed_ || pass_)) return;
  Begin();
  // The average of an average and what each rank adds to it is right too, so it is sent again.
  if (Bucket& bucket = buckets_[parameters_[index].bucket]; bucket.work) {
    bucket.work->Wait();
    bucket.is_stale = true;
  }
}

void Reducer::AfterGrad(size_t index) {
  Parameter& parameter = parameters_[index];
  if (!parameter.meta || !pass_ || Tracing()) return;
  const GradModeScope no_grad(false);
  MoveIn(parameter);
  arrived_.push_back(index);
  if (++parameter.arrivals == parameter.expected) ++buckets_[parameter.bucket].complete;
  while (options_.overlaps && started_ < buckets_.size() &&
         buckets_[started_].complete == buckets_[started_].members.size()) {
    StartBucket(buckets_[started_++]);
  }
}

Tensor Reducer::SlotOf(const Parameter& parameter) const {
  return Tensor::OnStorage(buckets_[parameter.bucket].flat.impl()->storage, *parameter.meta,
                           parameter.offset);
}

bool Reducer::LivesInBucket(const Parameter& parameter) const {
  const Tensor& grad = Grad(parameter.tensor);
  const Tensor& flat = buckets_[parameter.bucket].flat;
  return grad && flat && &grad.storage() == &flat.storage() && grad.offset() == parameter.offset &&
         grad.meta() == parameter.meta;
}

void Reducer::Open(Bucket& bucket) {
  if (std::exchange(bucket.is_open, true)) return;
  const auto lives_in_it = [&](size_t index) { return LivesInBucket(parameters_[index]); };
  // Gradients of an earlier step that the user has kept must keep their values.
  if (!bucket.flat || bucket.flat.storage().has_shrunk() ||
      (bucket.flat.storage().use_count() > 1 &&
       std::ranges::none_of(bucket.members, lives_in_it))) {
    bucket.flat =
        ops::Zeros({bucket.length}, ops::TensorOptions::Like(*parameters_[bucket.members[0]].meta));
  }
}

void Reducer::MoveIn(const Parameter& parameter) {
  Open(buckets_[parameter.bucket]);
  if (LivesInBucket(parameter)) return;
  const Tensor slot = SlotOf(parameter);
  const Tensor grad = Owns(parameter) ? Grad(parameter.tensor) : Tensor();
  if (!grad) {
    ops::ZeroInPlace(slot);
    return;
  }
  autograd::SetGrad(parameter.tensor, ops::CopyInPlace(slot, grad));
}

void Reducer::StartBucket(Bucket& bucket) {
  for (const size_t index : bucket.members) MoveIn(parameters_[index]);
  bucket.work = Start(Averaging(options_.group, bucket.label), bucket.flat, bucket.flat);
}

void Reducer::End(bool succeeded) {
  const auto reset = [&] {
    is_armed_ = false;
    pass_.reset();
    started_ = 0;
    arrived_.clear();
    for (Parameter& parameter : parameters_) parameter.arrivals = 0;
    for (Bucket& bucket : buckets_) {
      bucket.is_open = bucket.is_stale = false;
      bucket.complete = 0;
      bucket.work.reset();
    }
  };
  const GradModeScope no_grad(false);
  try {
    if (!succeeded) {
      Abandon();
    } else if (Tracing()) {
      FinishTraced();
    } else {
      Finish();
    }
  } catch (...) {
    Abandon();
    reset();
    throw;
  }
  reset();
}

// Waiting could take until the deadline, so a bucket that is on its way is let go.
void Reducer::Abandon() {
  for (Bucket& bucket : buckets_) {
    if (!bucket.work) continue;
    for (const size_t index : bucket.members) {
      if (LivesInBucket(parameters_[index])) autograd::SetGrad(parameters_[index].tensor, {});
    }
    bucket.flat = {};
  }
}

void Reducer::Finish() {
  while (started_ < buckets_.size()) StartBucket(buckets_[started_++]);
  for (const Bucket& bucket : buckets_) bucket.work->Wait();

  // Which parameters have a gradient on any rank, and which buckets are stale. No GPU waits for it.
  const Tensor flags = ops::Empty({std::ssize(parameters_) + std::ssize(buckets_)}, {DType::kBool});
  bool* const has_grad = reinterpret_cast<bool*>(flags.data());
  bool* const is_stale = has_grad + parameters_.size();
  std::ranges::transform(parameters_, has_grad,
                         [&](const Parameter& each) { return each.meta && LivesInBucket(each); });
  std::ranges::transform(buckets_, is_stale, &Bucket::is_stale);
  Run({.kind = Kind::kAllReduce,
       .group = options_.group,
       .label = "DistributedDataParallel's tally"},
      flags, &flags);

  for (size_t i = 0; i < buckets_.size(); ++i) {
    const Bucket& bucket = buckets_[i];
    if (is_stale[i]) Run(Averaging(options_.group, bucket.label), bucket.flat, &bucket.flat);
    bucket.flat.storage().CountWrite();
  }
  for (size_t i = 0; i < parameters_.size(); ++i) {
    Parameter& parameter = parameters_[i];
    parameter.expected = std::max<int64_t>(parameter.arrivals, 1);
    if (has_grad[i] && Owns(parameter) && !LivesInBucket(parameter))
      autograd::SetGrad(parameter.tensor, SlotOf(parameter));
  }
  if (!order_is_learnt_) LearnOrder();
}

// The order in which the first rank's gradients were complete. Those that had none come last.
void Reducer::LearnOrder() {
  const Tensor times = ops::Empty({std::ssize(parameters_)}, {DType::kInt64});
  const std::span time(reinterpret_cast<int64_t*>(times.data()), parameters_.size());
  std::ranges::fill(time, INT64_MAX);
  for (int64_t now = 0; const size_t index : arrived_) time[index] = now++;
  Run({.kind = Kind::kBroadcast,
       .group = options_.group,
       .label = "DistributedDataParallel's order"},
      times, &times);
  const std::vector<size_t> before = order_;
  std::ranges::stable_sort(order_, {}, [&](size_t index) { return time[index]; });
  order_is_learnt_ = true;
  if (order_ != before) MakeBuckets();
}

// A job cannot branch on what other ranks have used, so they must all use the same parameters.
void Reducer::FinishTraced() {
  for (size_t i = 0; i < buckets_.size(); ++i) {
    std::vector<Tensor> used;
    std::vector<Tensor> grads;
    std::string layout;
    for (const size_t index : buckets_[i].members) {
      const Tensor& tensor = parameters_[index].tensor;
      if (!Grad(tensor) || !Owns(parameters_[index])) continue;
      used.push_back(tensor);
      grads.push_back(ops::Reshape(Grad(tensor), {tensor.numel()}));
      layout += Join({index, " "});
    }
    const Tensor flat = grads.empty() ? ops::Empty({0}) : ops::Cat(grads);
    const std::string label = LabelOf(i, used.size(), layout) + " in a graph";
    Run(Averaging(options_.group, label), flat, &flat);
    for (int64_t start = 0; const Tensor& tensor : used) {
      autograd::SetGrad(tensor,
                        ops::View(ops::Narrow(flat, 0, start, tensor.numel()), tensor.shape()));
      start += tensor.numel();
    }
  }
}

}  // namespace oneflow::distributed
