#include "oneflow/distributed/global/pieces.h"

#include <algorithm>

#include "oneflow/distributed/global/watcher.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"

namespace oneflow::global {
namespace {

Tensor InOrderOf(const TensorMeta& whole, Tensor piece) {
  if (!piece || (piece.is_contiguous() && IsContiguous(whole.shape, whole.strides))) return piece;
  const Dims strides = PieceStrides(piece.shape(), whole);
  if (SameLayout(piece.shape(), piece.strides(), strides)) return piece;
  return ops::CopyWithStrides(piece, strides);
}

// A slice would keep all that it was cut from alive.
Tensor Owned(Tensor piece, const TensorMeta& whole) {
  if (!piece ||
      (piece.IsSoleOwner() && piece.storage().nbytes() == piece.numel() * SizeOf(piece.dtype()))) {
    return piece;
  }
  return ops::CopyWithStrides(piece, PieceStrides(piece.shape(), whole));
}

Tensor FilledPiece(const TensorMeta& meta, const Scalar& value, const Spread& spread) {
  const Placement& placement = PlacementOf(spread.device);
  const int64_t position = OwnPosition(placement);
  if (position < 0) return {};
  const Dims shape = RegionOf(meta.shape, placement, spread.sbp, position).shape;
  return ops::FillInPlace(
      ops::EmptyStrided(shape, PieceStrides(shape, meta), {meta.dtype, spread.device.local()}),
      LeadsPartials(placement, spread.sbp, position) ? value : Scalar(0));
}

Tensor DrawnPiece(const Shard& shard) {
  const Placement& placement = PlacementOf(shard.whole.device);
  const int64_t position = OwnPosition(placement);
  if (position < 0) return shard.draw(std::nullopt);
  return InOrderOf(shard.whole,
                   shard.draw(RegionOf(shard.whole.shape, placement, shard.sbp, position)));
}

// A job counts its writes on the local tensors that it was traced with.
Tensor ForTrace(Tensor piece, const Tensor& tensor) {
  if (piece && Tracing() && !tensor.storage().is_lazy())
    piece.impl()->ShareVersionWith(*tensor.impl());
  return piece;
}

// Looks for the result among those of earlier readers in this trace, and leaves it for later ones.
Tensor SharedBoxing(const Tensor& tensor, const TensorMeta& view, int64_t offset, const Spread& to,
                    FunctionRef<Tensor()> box) {
  const Watcher* watcher = Watcher::Active();
  if (!watcher || watcher->defers) return box();
  Shard::Traced& traced = ShardOf(tensor).Trace();
  const uint64_t writes = tensor.storage().writes();
  for (const Shard::Boxed& known : traced.boxed) {
    if (known.view == view && known.offset == offset && known.device == to.device &&
        known.sbp == to.sbp && known.writes == writes) {
      return known.piece;
    }
  }
  Tensor piece = box();
  if (watcher->shares_boxing && traced.shares_boxing)
    traced.boxed.push_back({view, offset, to.device, to.sbp, writes, piece});
  return piece;
}

Boxing StorageBoxing(const Shard& shard, const NdSbp& sbp) {
  const TensorMeta& whole = shard.whole;
  return {shard.piece, whole.shape, whole.dtype, {whole.device, shard.sbp}, {whole.device, sbp}};
}

Tensor PieceInWindow(const Tensor& tensor, const Window& window) {
  const Shard& shard = ShardOf(tensor);
  Tensor piece = ForTrace(shard.piece, tensor);
  const bool direct = window.storage_sbp == shard.sbp;
  if (!direct) {
    piece = SharedBoxing(tensor, shard.whole, 0, {tensor.device(), window.storage_sbp}, [&] {
      return InOrderOf(shard.whole, Box(StorageBoxing(shard, window.storage_sbp)));
    });
  }
  const int64_t position = OwnPosition(PlacementOf(tensor.device()));
  if (position < 0) return {};
  piece = PieceThrough(tensor, shard, window, piece, position);
  return direct ? ForTrace(std::move(piece), tensor) : piece;
}

// Until it is written, a fill is better described by a tensor that covers it.
void DescribeFillBy(const Tensor& tensor, Shard& shard) {
  const bool same_bytes = tensor.dtype() == shard.whole.dtype || shard.whole.dtype == DType::kUInt8;
  if (shard.fill && !shard.draw && same_bytes &&
      (tensor.dtype() == shard.whole.dtype || shard.fill->Equals(0)) && tensor.offset() == 0 &&
      IsDense(tensor.shape(), tensor.strides()) &&
      tensor.numel() * SizeOf(tensor.dtype()) == tensor.storage().nbytes()) {
    shard.whole = tensor.meta();
  }
}

// The piece is made as the storage was: outside a later trace, and in or out of inference mode.
class AsWhenMadeScope {
 public:
  explicit AsWhenMadeScope(const Storage& storage) {
    if (storage.trace() != ActiveTrace()) eager_.emplace();
    SetInferenceMode(storage.is_inference());
  }
  AsWhenMadeScope(const AsWhenMadeScope&) = delete;
  AsWhenMadeScope& operator=(const AsWhenMadeScope&) = delete;
  ~AsWhenMadeScope() { SetInferenceMode(inference_); }

 private:
  std::optional<EagerScope> eager_;
  bool inference_ = InferenceModeEnabled();
};

}  // namespace

Window ReadWindow(const Tensor& tensor) {
  const Shard& shard = ShardOf(tensor);
  const Shard::Traced* traced = shard.traced();
  return WindowOf(tensor, shard, traced && !traced->read_as.empty() ? traced->read_as : shard.sbp);
}

Tensor Read(const Tensor& tensor, const Spread& spread) {
  const Shard& shard = ShardOf(tensor);
  if (shard.draw && spread.device == tensor.device()) Settle(tensor, spread.sbp);
  if (shard.draw || (shard.fill && tensor.dtype() != shard.whole.dtype))
    Settle(tensor, SbpOf(tensor));
  if (shard.fill) return FilledPiece(tensor.meta(), *shard.fill, spread);
  const Window window = ReadWindow(tensor);
  const Spread own{tensor.device(), window.sbp};
  if (own == spread) return PieceInWindow(tensor, window);
  return SharedBoxing(tensor, tensor.meta(), tensor.offset(), spread, [&] {
    return Box({PieceInWindow(tensor, window), tensor.shape(), tensor.dtype(), own, spread});
  });
}

Tensor ReadCopy(const Tensor& tensor, const Spread& spread) {
  return Owned(Read(tensor, spread), tensor.meta());
}

bool IsDirect(const Tensor& tensor, const NdSbp& sbp) {
  const Shard& shard = ShardOf(tensor);
  const Window window = ReadWindow(tensor);
  return !shard.fill && window.sbp == sbp && window.storage_sbp == shard.sbp;
}

void Modify(const Tensor& tensor, FunctionRef<void(const Tensor& piece)> write) {
  const Shard& shard = ShardOf(tensor);
  Settle(tensor, SbpOf(tensor));
  if (const Shard::Traced* traced = shard.traced(); traced && !traced->read_as.empty())
    FailTracing("build() cannot write to a parameter that ZeRO has split");
  const Window window = WindowOf(tensor, shard, shard.sbp);
  if (window.storage_sbp == shard.sbp) {
    if (const Tensor piece = PieceInWindow(tensor, window)) write(piece);
    return;
  }
  Boxing boxing = StorageBoxing(shard, window.storage_sbp);
  ForTrace(shard.piece, tensor);
  const int64_t position = OwnPosition(PlacementOf(tensor.device()));
  boxing.piece = InOrderOf(shard.whole, Box(boxing));
  if (position >= 0) write(PieceThrough(tensor, shard, window, boxing.piece, position));
  std::swap(boxing.from, boxing.to);
  const Tensor back = Box(boxing);
  if (position >= 0) ops::CopyInPlace(shard.piece, back);
}

void Write(const Tensor& tensor, const Tensor& piece, DType dtype, const NdSbp& sbp) {
  const Device device = tensor.device();
  const NdSbp own = SbpOf(tensor);
  // A cast of the pieces of a sum is not a cast of the sum.
  const NdSbp cast_in = dtype == tensor.dtype() ? own : WithoutPartial(own);
  Tensor value = Box({piece, tensor.shape(), dtype, {device, sbp}, {device, cast_in}});
  value = Box({value, tensor.shape(), dtype, {device, cast_in}, {device, own}});
  Modify(tensor, [&](const Tensor& target) { ops::CopyInPlace(target, value); });
}

void Install(const Tensor& tensor, const NdSbp& sbp, Tensor piece) {
  Storage& storage = tensor.storage();
  if (!IsDense(tensor.shape(), tensor.strides())) {
    storage.shard.reset();
    Write(tensor, piece, tensor.dtype(), sbp);
    return;
  }
  auto shard = std::make_unique<Shard>(tensor.meta(), sbp);
  shard->piece = InOrderOf(tensor.meta(), std::move(piece));
  if (const Watcher* watcher = Watcher::Active(); watcher && watcher->defers)
    shard->Trace().provisional = true;
  storage.shard = std::move(shard);
}

NdSbp StorageSbpFor(const Tensor& tensor, const NdSbp& sbp) {
  Shard& shard = ShardOf(tensor);
  DescribeFillBy(tensor, shard);
  if (IsWhole(tensor, shard)) return sbp;
  NdSbp result(sbp.size(), kBroadcast);
  for (size_t axis = 0; axis < sbp.size(); ++axis) {
    if (sbp[axis] == kPartial && tensor.dtype() == shard.whole.dtype) result[axis] = kPartial;
    for (Sbp dim = 0; IsSplit(sbp[axis]) && dim < shard.whole.shape.ssize(); ++dim) {
      result[axis] = dim;
      if (WindowOf(tensor, shard, result).sbp[axis] == sbp[axis]) break;
      result[axis] = kBroadcast;
    }
  }
  return result;
}

void Settle(const Tensor& tensor, const NdSbp& sbp) {
  Shard& shard = ShardOf(tensor);
  if (!shard.fill) return;
  const AsWhenMadeScope scope(tensor.storage());
  shard.sbp = StorageSbpFor(tensor, shard.draw ? WithoutPartial(sbp) : sbp);
  shard.piece =
      shard.draw ? DrawnPiece(shard)
                 : FilledPiece(shard.whole, shard.fill.value_or(0), {tensor.device(), shard.sbp});
  shard.draw = nullptr;
  shard.fill.reset();
  if (const Watcher* watcher = Watcher::Active(); watcher && watcher->defers)
    shard.Trace().provisional = true;
}

void Respread(const Tensor& tensor, const NdSbp& sbp) {
  RequireValid(sbp, PlacementOf(tensor.device()), tensor.shape());
  Require(!tensor.storage().is_lazy(), "a tensor of a trace cannot be spread anew");
  Settle(tensor, sbp);
  Shard& shard = ShardOf(tensor);
  const NdSbp chosen = StorageSbpFor(tensor, sbp);
  if (chosen == shard.sbp) return;
  const AsWhenMadeScope scope(tensor.storage());
  const EagerScope eager;
  shard.piece = InOrderOf(shard.whole, Owned(Box(StorageBoxing(shard, chosen)), shard.whole));
  shard.sbp = chosen;
  shard.stamp = Shard::NewStamp();
}

void ReadAs(TensorSpan tensors, std::span<const NdSbp> sbps, bool once, const Fusion& fusion) {
  std::vector<Boxing> boxings;
  for (size_t i = 0; const Tensor& tensor : tensors) {
    Shard& shard = ShardOf(tensor);
    const NdSbp& sbp = sbps[i++];
    if (!sbp.empty()) RequireValid(sbp, PlacementOf(tensor.device()), shard.whole.shape);
    Shard::Traced& traced = shard.Trace();
    traced.read_as = sbp;
    traced.shares_boxing = false;
    traced.boxed.clear();
    ForTrace(shard.piece, tensor);
    if (once) boxings.push_back(StorageBoxing(shard, sbp));
  }
  for (size_t i = 0; Tensor & piece : BoxAll(boxings, fusion)) {
    const Tensor& tensor = tensors[i];
    Shard& shard = ShardOf(tensor);
    shard.Trace().boxed.push_back({shard.whole, 0, tensor.device(), sbps[i++],
                                   tensor.storage().writes(),
                                   InOrderOf(shard.whole, std::move(piece))});
  }
}

std::vector<Tensor> SpreadAll(TensorSpan tensors, std::span<const NdSbp> sbps,
                              const Fusion& fusion) {
  std::vector<Boxing> boxings;
  for (size_t i = 0; const Tensor& tensor : tensors) {
    const Spread own{tensor.device(), ReadWindow(tensor).sbp};
    const NdSbp& sbp = sbps[i++];
    RequireValid(sbp, PlacementOf(own.device), tensor.shape());
    boxings.push_back({Read(tensor, own), tensor.shape(), tensor.dtype(), own, {own.device, sbp}});
  }
  std::vector<Tensor> results = BoxAll(boxings, fusion);
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor& tensor = tensors[i];
    Tensor piece = std::move(results[i]);
    if (piece && &piece.storage() == &boxings[i].piece.storage()) piece = ops::Clone(piece);
    TensorMeta meta = tensor.meta();
    meta.strides = ops::StridesLike(tensor);
    results[i] = Tracing() ? Tensor::Lazy(meta) : Tensor::Allocate(meta);
    Install(results[i], sbps[i], std::move(piece));
  }
  return results;
}

}  // namespace oneflow::global
