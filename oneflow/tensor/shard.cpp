#include "oneflow/tensor/shard.h"

#include <algorithm>
#include <numeric>

namespace oneflow {
namespace {

// The elements from one end of a dimension to the other, those of inner dimensions included.
int64_t SpanOf(const TensorMeta& meta, int64_t dim) { return meta.shape[dim] * meta.strides[dim]; }

// The dimension of `view` that is cut exactly where `dim` of the whole is cut into `parts`, if
// there is one. It must span the same elements, and each other one lie within its steps or outside
// it.
Sbp SplitSeenThrough(const Tensor& view, const TensorMeta& whole, int64_t dim, int64_t parts) {
  if (whole.shape[dim] == 1) return kBroadcast;
  const int64_t span = SpanOf(whole, dim);
  int64_t inner_reach = view.offset() % span;
  Sbp found = kBroadcast;
  for (int64_t d = 0; d < view.rank(); ++d) {
    if (view.shape()[d] == 1 || view.strides()[d] % span == 0) continue;
    if (found == kBroadcast && SpanOf(view.meta(), d) == span) {
      found = d;
    } else {
      inner_reach += (view.shape()[d] - 1) * view.strides()[d];
    }
  }
  if (found == kBroadcast || inner_reach >= view.strides()[found]) return kBroadcast;
  const int64_t size = view.shape()[found];
  const bool same_cuts =
      size == whole.shape[dim] || (size % parts == 0 && whole.shape[dim] % parts == 0);
  return same_cuts ? found : kBroadcast;
}

}  // namespace

Shard::Traced& Shard::Trace() {
  if (!traced()) traced_ = std::make_unique<Traced>(Traced{ActiveTrace()});
  return *traced_;
}

uint64_t Shard::NewStamp() {
  static constinit uint64_t last = 0;  // Guarded by the host lock.
  return ++last;
}

Shard& ShardOf(const Tensor& tensor) {
  Storage& storage = tensor.storage();
  if (!storage.shard) {
    const Device device = storage.device();
    auto shard = std::make_unique<Shard>(TensorMeta{{storage.nbytes()}, {1}, DType::kUInt8, device},
                                         AllBroadcast(PlacementOf(device)));
    shard->fill = 0;
    storage.shard = std::move(shard);
  }
  return static_cast<Shard&>(*storage.shard);
}

bool IsWhole(const Tensor& tensor, const Shard& shard) {
  const TensorMeta& whole = shard.whole;
  return tensor.offset() == 0 && tensor.dtype() == whole.dtype && tensor.shape() == whole.shape &&
         (tensor.strides() == whole.strides ||
          SameLayout(whole.shape, tensor.strides(), whole.strides));
}

Window WindowOf(const Tensor& tensor, const Shard& shard, const NdSbp& storage_sbp) {
  Window window{storage_sbp, storage_sbp};
  if (IsWhole(tensor, shard)) return window;
  const Dims& mesh = PlacementOf(tensor.device()).mesh;
  const bool reinterprets = tensor.dtype() != shard.whole.dtype;
  for (size_t axis = 0; axis < mesh.size(); ++axis) {
    const Sbp sbp = storage_sbp[axis];
    if (!IsSplit(sbp) && !reinterprets) continue;
    int64_t parts = 1;
    for (size_t other = 0; other < mesh.size(); ++other)
      parts *= storage_sbp[other] == sbp ? mesh[other] : 1;
    window.sbp[axis] = reinterprets || tensor.numel() == 0
                           ? kBroadcast
                           : SplitSeenThrough(tensor, shard.whole, sbp, parts);
    if (window.sbp[axis] == kBroadcast) window.storage_sbp[axis] = kBroadcast;
  }
  return window;
}

NdSbp SbpOf(const Tensor& tensor) {
  const Shard& shard = ShardOf(tensor);
  return WindowOf(tensor, shard, shard.sbp).sbp;
}

Tensor PieceThrough(const Tensor& tensor, const Shard& shard, const Window& window,
                    const Tensor& storage_piece, int64_t position) {
  if (IsWhole(tensor, shard)) return storage_piece;
  const TensorMeta& whole = shard.whole;
  TensorMeta meta = tensor.meta();
  meta.shape = RegionOf(meta.shape, PlacementOf(meta.device), window.sbp, position).shape;
  int64_t offset = tensor.offset();

  // Outermost first, since shortening a dimension leaves those inside it as they are.
  Dims split;
  for (const Sbp sbp : window.storage_sbp) {
    if (IsSplit(sbp) && std::ranges::count(split, sbp) == 0) split.push_back(sbp);
  }
  std::ranges::sort(split, std::greater(), [&](int64_t dim) { return whole.strides[dim]; });
  for (const int64_t dim : split) {
    const int64_t span = SpanOf(whole, dim);
    const int64_t kept = storage_piece.shape()[dim] * whole.strides[dim];
    for (int64_t& stride : meta.strides) stride = stride / span * kept + stride % span;
    offset = offset / span * kept + offset % span;
  }
  const int64_t base = storage_piece.offset() * SizeOf(whole.dtype);
  Require(base % SizeOf(meta.dtype) == 0, "this rank's piece is not aligned for ", meta.dtype);
  offset = Product(meta.shape) == 0 ? 0 : offset + base / SizeOf(meta.dtype);
  return Tensor::OnStorage(storage_piece.impl()->storage, std::move(meta), offset);
}

Dims PieceStrides(const Dims& shape, const TensorMeta& like) {
  if (IsContiguous(like.shape, like.strides)) return ContiguousStrides(shape);
  Dims order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::reverse(order);
  std::ranges::stable_sort(order, {}, [&](int64_t dim) { return like.strides[dim]; });
  return StridesInOrder(shape, order);
}

}  // namespace oneflow
