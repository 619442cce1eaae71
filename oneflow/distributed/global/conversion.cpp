#include "oneflow/distributed/global/conversion.h"

#include <algorithm>

#include "oneflow/autograd/variable.h"
#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/distributed/collectives.h"
#include "oneflow/distributed/global/piece_shapes.h"
#include "oneflow/distributed/global/pieces.h"
#include "oneflow/distributed/global/watcher.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/global.h"

namespace oneflow::global {
namespace {

bool IsMember(Device device) { return PlacementOf(device).PositionOf(distributed::Rank()) >= 0; }

// Both have the global device for attributes. Lists: the sbp, and the shape of the whole. Each copy
// of a broadcast value, and each term of a partial sum, has the gradient of the whole.
const OpExpr kToLocal{
    .name = "to_local",
    .grad =
        [](GradContext& context) {
          const Attrs& attrs = context.attrs();
          context.Set(0, FromPiece(context.grad(), attrs.As<Word<Device>>(),
                                   WithoutPartial(attrs.List(0)), attrs.List(1)));
        },
    .kernels = nullptr,
};

const OpExpr kFromPiece{
    .name = "local_to_global",
    .grad =
        [](GradContext& context) {
          const Device device = context.attrs().As<Word<Device>>();
          const NdSbp sbp = WithoutPartial(context.attrs().List(0));
          const Tensor piece = ToLocal(ops::ToGlobal(context.grad(), device, sbp));
          const TensorMeta& input = context.input_meta(0);
          // Zeros, so that what lies behind runs backward on this rank too.
          context.Set(0, IsMember(device)
                             ? piece
                             : ops::Zeros(input.shape, ops::TensorOptions::Like(input)));
        },
    .kernels = nullptr,
};

Tensor PieceOf(const Tensor& input, const NdSbp& sbp) {
  input.storage().RequireUsableIn(ActiveTrace());
  Settle(input, SbpOf(input));
  // Writes to the piece would go unseen by whatever was boxed from it.
  if (Tracing()) {
    Shard::Traced& traced = ShardOf(input).Trace();
    traced.shares_boxing = false;
    if (traced.read_as.empty()) traced.boxed.clear();
  }
  const bool direct = IsDirect(input, sbp);
  const Tensor piece =
      direct ? Read(input, {input.device(), sbp}) : ReadCopy(input, {input.device(), sbp});
  if (!piece) return ops::Empty({0}, {input.dtype()});
  Tensor alias = piece.Detached();
  if (direct) alias.impl()->ShareVersionWith(*input.impl());
  return alias;
}

Tensor WholeOf(const Tensor& piece, Device device, const NdSbp& sbp, const Dims& shape) {
  const Placement& placement = PlacementOf(device);
  // Always contiguous, since the ranks' pieces need not agree on another order.
  const TensorMeta meta{shape, ContiguousStrides(shape), piece.dtype(), device};
  Tensor whole = Tracing() ? Tensor::Lazy(meta) : Tensor::Allocate(meta);
  whole.storage().shard = std::make_unique<Shard>(meta, sbp);
  const int64_t position = placement.PositionOf(distributed::Rank());
  if (position < 0) return whole;
  const Dims expected = RegionOf(shape, placement, sbp, position).shape;
  Require(piece.shape() == expected, "rank ", distributed::Rank(), " needs a piece of shape ",
          expected, ", but has one of shape ", piece.shape());
  ShardOf(whole).piece = ops::Contiguous(ops::To(piece.Detached(), {.device = device.local()}));
  if (&ShardOf(whole).piece.storage() == &piece.storage())
    whole.impl()->ShareVersionWith(*piece.impl());
  return whole;
}

// The first rank along each broadcast axis has its way.
void MakeCopiesEqual(const Tensor& piece, const Placement& placement, const NdSbp& sbp) {
  const int64_t position = placement.PositionOf(distributed::Rank());
  if (position < 0 || piece.device().is_meta()) return;
  const PieceScope scope;
  const Tensor values = autograd::Data(piece);
  for (size_t axis = 0; axis < sbp.size(); ++axis) {
    if (sbp[axis] != kBroadcast || placement.mesh[axis] == 1) continue;
    const distributed::GroupId line = distributed::GroupOf(placement.RanksAlong(axis, position));
    const Tensor first = distributed::Broadcast(values, line, 0);
    if (placement.CoordinatesAt(position)[axis] > 0) ops::CopyInPlace(values, first);
  }
}

void FlushTrace() {
  if (Watcher* watcher = Watcher::Active()) watcher->Flush();
}

}  // namespace

Tensor ToLocal(const Tensor& input) {
  PlacementOf(input.device());
  FlushTrace();
  return Apply(kToLocal, {input}, Attrs(Word(input.device()), SbpOf(input), input.shape()));
}

Tensor FromPiece(const Tensor& piece, Device device, const NdSbp& sbp, const Dims& shape) {
  Require(!piece.device().is_global(), "expected a local tensor, but got a global one");
  RequireValid(sbp, PlacementOf(device), shape);
  return Apply(kFromPiece, {piece}, Attrs(Word(device), sbp, shape));
}

Tensor LocalToGlobal(const Tensor& piece, Device device, const NdSbp& sbp, bool check, bool copy) {
  Require(!piece.device().is_global(), "expected a local tensor, but got a global one");
  const Placement& placement = PlacementOf(device);
  const Whole whole =
      check ? AgreeOnWhole(piece, placement, sbp) : AssumeWhole(piece, placement, sbp);
  Tensor own = piece;
  if (IsMember(device)) {
    own = ops::Contiguous(ops::To(piece, {.device = device.local()}, std::nullopt, copy));
    MakeCopiesEqual(own, placement, sbp);
  } else if (piece.dtype() != whole.dtype || RecordsHistory({piece}) != whole.requires_grad) {
    // This rank only follows along, which it must do in the backward pass too.
    own = ops::Empty({0}, {whole.dtype});
    autograd::SetRequiresGrad(own, whole.requires_grad);
  }
  return FromPiece(own, device, sbp, whole.shape);
}

bool RunConversion(const OpCall& call, TensorList& outputs) {
  if (&call.op != &kToLocal && &call.op != &kFromPiece) return false;
  const PieceScope scope;
  const Attrs& attrs = call.attrs;
  outputs.push_back(&call.op == &kToLocal ? PieceOf(call.inputs[0], attrs.List(0))
                                          : WholeOf(call.inputs[0], attrs.As<Word<Device>>(),
                                                    attrs.List(0), attrs.List(1)));
  return true;
}

}  // namespace oneflow::global
