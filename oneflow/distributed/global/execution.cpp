#include "oneflow/distributed/global/execution.h"

#include "oneflow/dispatch/pointwise.h"
#include "oneflow/distributed/collectives.h"
#include "oneflow/distributed/global/draws.h"
#include "oneflow/distributed/global/pieces.h"
#include "oneflow/distributed/global/watcher.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/global.h"
#include "oneflow/ops/view.h"

namespace oneflow::global {
namespace {

// The tensor's sbp on another placement, if that has as many axes.
NdSbp CarriedSbp(const Tensor& tensor, Device device) {
  const Placement& placement = PlacementOf(device);
  if (!IsGlobal(tensor)) return AllBroadcast(placement);
  NdSbp sbp = ReadWindow(tensor).sbp;
  if (tensor.device() == device) return sbp;
  return sbp.size() == placement.mesh.size() ? WithoutPartial(sbp) : AllBroadcast(placement);
}

// A local tensor is taken for the whole value, which each rank has.
Tensor ReadAny(const Tensor& tensor, const Spread& spread) {
  if (IsGlobal(tensor)) return Read(tensor, spread);
  const Placement& placement = PlacementOf(spread.device);
  const Tensor whole = OwnPosition(placement) < 0 ? Tensor() : tensor.Detached();
  return Box(
      {whole, tensor.shape(), tensor.dtype(), {spread.device, AllBroadcast(placement)}, spread});
}

void MakeFill(const Tensor& output, const Scalar& value) {
  output.storage().shard.reset();
  Shard& shard = ShardOf(output);
  shard.whole = IsDense(output.shape(), output.strides())
                    ? output.meta()
                    : TensorMeta{{output.storage().nbytes() / SizeOf(output.dtype())},
                                 {1},
                                 output.dtype(),
                                 output.device()};
  shard.fill = value;
}

void Fill(const OpCall& call) {
  const Tensor& dest = *call.dest;
  const Placement& placement = PlacementOf(dest.device());
  const Scalar value = call.attrs.As<NewTensorAttrs>().value;
  Modify(dest, [&](const Tensor& piece) {
    const bool leads = LeadsPartials(placement, SbpOf(dest), OwnPosition(placement));
    ops::FillInPlace(piece, leads ? value : Scalar(0));
  });
}

void Assign(const OpCall& call, bool adopts) {
  const Tensor& dest = *call.dest;
  const Tensor& given = call.inputs[1];
  const Tensor source = given.shape() == dest.shape() ? given : ops::Expand(given, dest.shape());
  const bool casts = source.dtype() != dest.dtype();
  if (adopts) {
    const NdSbp sbp = CarriedSbp(source, dest.device());
    Settle(dest, casts ? WithoutPartial(sbp) : sbp);
  }
  const NdSbp sbp = casts ? WithoutPartial(SbpOf(dest)) : SbpOf(dest);
  Write(dest, ReadAny(source, {dest.device(), sbp}), source.dtype(), sbp);
}

void Convert(const OpCall& call, const Tensor& output) {
  NdSbp sbp = call.attrs.List(0);
  if (call.inputs.size() > 1) {
    sbp = SbpOf(call.inputs[1]);
    if (!call.attrs.As<ops::ToGlobalAttrs>().keeps_partial) sbp = WithoutPartial(sbp);
  }
  Install(output, sbp, ReadCopy(call.inputs[0], {output.device(), sbp}));
}

// A copy between placements, or between a placement and each rank's own device.
void CopyAcross(const Tensor& input, const Tensor& output) {
  if (IsGlobal(output)) {
    const NdSbp sbp = CarriedSbp(input, output.device());
    const Tensor piece = ReadAny(input, {output.device(), sbp});
    Install(output, sbp,
            piece ? ops::To(piece, {output.dtype(), output.device().local()}, std::nullopt,
                            /*copy=*/true)
                  : Tensor());
    return;
  }
  const DeviceType type = output.device().type;
  const bool covers = PlacementOf(input.device()).size() == distributed::WorldSize();
  const Device device = covers ? Retyped(input.device(), type) : GlobalDevice(EveryRank(type));
  const Tensor whole = Read(input, {device, AllBroadcast(PlacementOf(device))});
  const Tensor copy =
      ops::EmptyStrided(output.shape(), output.strides(), ops::TensorOptions::Like(output));
  ops::CopyInPlace(copy, whole);
  output.impl()->Rebind(copy.meta(), copy.impl()->storage, 0);
}

// One call under one signature.
class Run {
 public:
  Run(const OpCall& call, TensorSpan outputs, Device device, const Signature& signature)
      : call_(call),
        outputs_(outputs),
        device_(device),
        placement_(PlacementOf(device)),
        position_(OwnPosition(placement_)),
        signature_(signature) {}

  void Go(bool adopts) {
    const Tensor* dest = call_.dest;
    // Inference saw the destination's dtype in place of the result's.
    const bool casts = dest && ResultDType() != dest->dtype();
    if (dest) Settle(*dest, adopts && !casts ? OutputSbp(0) : SbpOf(*dest));
    const bool in_place = dest && IsDirect(*dest, OutputSbp(0)) &&
                          !(casts && OutputSbp(0) != WithoutPartial(OutputSbp(0)));
    if (in_place) dest_ = Read(*dest, {device_, OutputSbp(0)});
    for (size_t i = 0; i < call_.inputs.size(); ++i) pieces_.push_back(ReadInput(i, in_place));

    TensorList results = Compute();
    for (const size_t i : copied_)
      Write(call_.inputs[i], pieces_[i], call_.inputs[i].dtype(), signature_[i]);
    if (dest && !in_place) Write(*dest, results[0], ResultDType(), OutputSbp(0));
    for (size_t i = 0; !dest && i < outputs_.size(); ++i)
      Install(outputs_[i], OutputSbp(i), std::move(results[i]));
  }

 private:
  const NdSbp& OutputSbp(size_t index) const { return signature_[call_.inputs.size() + index]; }
  DType ResultDType() const {
    return IsPointwise(call_.op)
               ? static_cast<DType>(call_.attrs.As<pointwise::PointwiseAttrs>().result_dtype)
               : outputs_[0].dtype();
  }
  Dims PieceShape(size_t output) const {
    return RegionOf(outputs_[output].shape(), placement_, OutputSbp(output), position_).shape;
  }

  Tensor ReadInput(size_t index, bool in_place) {
    const Tensor& input = call_.inputs[index];
    if (!IsGlobal(input)) return input;
    const Spread spread{device_, signature_[index]};
    // Kernels know their destination among their inputs by its identity.
    if (in_place && input.is(*call_.dest) && spread.sbp == OutputSbp(0)) return dest_;
    if (!call_.op.writes || !call_.op.writes(call_.attrs, index)) return Read(input, spread);
    Settle(input, SbpOf(input));
    if (IsDirect(input, spread.sbp)) return Read(input, spread);
    copied_.push_back(index);
    return ReadCopy(input, spread);
  }

  TensorList Compute() const {
    if (position_ < 0) return TensorList(outputs_.size());
    // Ops refuse some empty inputs that a piece can well be.
    if (!outputs_.empty() && !call_.op.writes &&
        std::ranges::any_of(pieces_,
                            [](const Tensor& each) { return each && each.numel() == 0; })) {
      TensorList empty;
      for (size_t i = 0; i < outputs_.size() && Product(PieceShape(i)) == 0; ++i)
        empty.push_back(ops::Empty(PieceShape(i), {outputs_[i].dtype(), device_.local()}));
      if (empty.size() == outputs_.size()) return empty;
    }
    const Rule& rule = RuleOf(call_.op);
    const Dims shape = rule.run ? PieceShape(0) : Dims();
    const PieceCall call{call_, outputs_, pieces_, dest_ ? &dest_ : nullptr, shape};
    return rule.run ? rule.run(call) : RunOnPieces(call, call_.attrs);
  }

  const OpCall& call_;
  TensorSpan outputs_;
  Device device_;
  const Placement& placement_;
  int64_t position_;
  const Signature& signature_;
  TensorList pieces_;
  Tensor dest_;                    // Defined if the kernel writes straight into the destination.
  SmallVector<size_t, 2> copied_;  // Inputs that are written, and must be written back.
};

bool Is(const OpCall& call, std::string_view name) { return call.op.name == name; }

}  // namespace

bool HasSignature(const OpCall& call) {
  if (call.op.family_data) return true;
  if (Is(call, "copy")) return call.inputs[0].device() == call.attrs.As<NewTensorAttrs>().device;
  return !call.op.is_random && !Is(call, "empty") && !Is(call, "full") && !Is(call, "fill") &&
         !Is(call, "assign") && &call.op != &ops::kToGlobal;
}

Device GlobalDeviceOf(const OpCall& call, TensorSpan outputs) {
  if (!outputs.empty() && IsGlobal(outputs[0])) return outputs[0].device();
  return std::ranges::find_if(call.inputs, IsGlobal)->device();
}

void Execute(const OpCall& call, TensorSpan outputs, bool adopts, const Signature* signature) {
  if (HasSignature(call)) {
    const Device device = GlobalDeviceOf(call, outputs);
    const auto chosen =
        signature ? nullptr : ChooseSignature(call, outputs, PlacementOf(device), adopts);
    Run(call, outputs, device, signature ? *signature : *chosen).Go(adopts);
  } else if (&call.op == &ops::kToGlobal) {
    Convert(call, outputs[0]);
  } else if (Is(call, "copy")) {
    CopyAcross(call.inputs[0], outputs[0]);
  } else if (Is(call, "assign")) {
    Assign(call, adopts);
  } else if (Is(call, "fill")) {
    Fill(call);
  } else {
    MakeFill(outputs[0], call.op.is_random ? Scalar(0) : call.attrs.As<NewTensorAttrs>().value);
    if (call.op.is_random) ShardOf(outputs[0]).draw = PutOffDraw(call, outputs[0].meta());
  }
}

}  // namespace oneflow::global
