#include <algorithm>

#include "oneflow/autograd/variable.h"
#include "oneflow/distributed/collective_call.h"
#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/view.h"

namespace oneflow::distributed {
namespace {

constexpr int64_t kLargestBatchBytes = 32 << 20;

struct Batch {
  std::vector<Tensor> tensors;
  int64_t bytes = 0;
};

}  // namespace

void BroadcastAll(TensorSpan tensors, GroupId group, int64_t root, const std::string& label) {
  std::vector<Batch> batches;
  for (const Tensor& tensor : tensors) {
    const int64_t bytes = tensor.numel() * SizeOf(tensor.dtype());
    const auto found = std::ranges::find_if(batches, [&](const Batch& batch) {
      const Tensor& first = batch.tensors[0];
      return first.dtype() == tensor.dtype() && first.device() == tensor.device() &&
             batch.bytes + bytes <= kLargestBatchBytes;
    });
    Batch& batch = found == batches.end() ? batches.emplace_back() : *found;
    batch.tensors.push_back(autograd::Data(tensor));
    batch.bytes += bytes;
  }
  const NoAutocastScope no_autocast;
  const bool is_root = FindGroup(group).Member() == root;
  for (const Batch& batch : batches) {
    std::vector<Tensor> vectors;
    vectors.reserve(batch.tensors.size());
    for (const Tensor& tensor : batch.tensors)
      vectors.push_back(ops::Reshape(tensor, {tensor.numel()}));
    const Tensor flat = ops::Cat(vectors);
    Run({.kind = Collective::Kind::kBroadcast, .group = group, .root = root, .label = label}, flat,
        &flat);
    if (is_root) continue;
    for (int64_t start = 0; const Tensor& tensor : batch.tensors) {
      ops::CopyInPlace(tensor,
                       ops::View(ops::Narrow(flat, 0, start, tensor.numel()), tensor.shape()));
      start += tensor.numel();
    }
  }
}

}  // namespace oneflow::distributed
