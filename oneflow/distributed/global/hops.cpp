#include "oneflow/distributed/global/hops.h"

#include "oneflow/distributed/collectives.h"
#include "oneflow/distributed/global/watcher.h"
#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::global {
namespace {

Tensor Joined(const std::vector<Tensor>& parts, int64_t dim) {
  return parts.size() == 1 ? parts[0] : ops::Cat(parts, dim);
}

// The elements of `parts`, each in row-major order, one after another.
Tensor Packed(std::vector<Tensor> parts) {
  for (Tensor& part : parts) part = ops::Reshape(part, {part.numel()});
  return Joined(parts, 0);
}

// Takes tensors off the front of a vector.
class Unpacker {
 public:
  explicit Unpacker(const Tensor& packed) : packed_(ops::View(packed, {packed.numel()})) {}

  Tensor Next(const Dims& shape) {
    const int64_t count = Product(shape);
    return ops::View(ops::Narrow(packed_, 0, std::exchange(start_, start_ + count), count), shape);
  }

 private:
  Tensor packed_;
  int64_t start_ = 0;
};

// The ranks along one axis of the mesh, as one of them sees them. They share a block of each value.
class Line {
 public:
  Line(const Hop& hop, int64_t position)
      : placement_(PlacementOf(hop.from.device)),
        axis_(hop.axis),
        position_(position),
        size_(placement_.mesh[axis_]),
        own_(placement_.CoordinatesAt(position)[axis_]) {}

  void Take(std::span<Traveller> travellers) const {
    Traveller& first = travellers[0];
    Tensor& piece = first.piece;
    switch (first.hop.move) {
      case Move::kAllReduce:
        return AllReduce(travellers);
      case Move::kAllGather:
        return AllGather(travellers);
      case Move::kReduceScatter:
        return ReduceScatter(travellers);
      case Move::kAllToAll:
        return AllToAll(first);
      case Move::kSlice:
        piece = Part(piece, To(first), own_);
        return;
      case Move::kKeepFirst:
        if (own_ > 0) piece = ops::ZerosLike(piece);
        return;
      default:
        const Tensor padded = ops::NewZeros(piece, Block(first));
        ops::CopyInPlace(Part(padded, From(first), own_), piece);
        piece = padded;
    }
  }

 private:
  Sbp From(const Traveller& traveller) const { return traveller.hop.from.sbp[axis_]; }
  Sbp To(const Traveller& traveller) const { return traveller.hop.to.sbp[axis_]; }
  distributed::GroupId Group() const {
    return distributed::GroupOf(placement_.RanksAlong(axis_, position_));
  }

  Dims Block(const Traveller& traveller) const {
    NdSbp sbp = traveller.hop.from.sbp;
    sbp[axis_] = kBroadcast;
    return RegionOf(traveller.shape, placement_, sbp, position_).shape;
  }
  Dims PartShape(Dims shape, int64_t dim, int64_t member) const {
    shape[dim] = PartLength(shape[dim], size_, member);
    return shape;
  }
  Tensor Part(const Tensor& block, int64_t dim, int64_t member) const {
    const int64_t length = block.shape()[dim];
    return ops::Narrow(block, dim, PartStart(length, size_, member),
                       PartLength(length, size_, member));
  }

  // The parts of all travellers for the first member, then those for the second, and so on.
  Tensor PackedByMember(std::span<const Traveller> travellers, Dims& counts) const {
    std::vector<Tensor> parts;
    for (int64_t member = 0; member < size_; ++member) {
      counts.push_back(0);
      for (const Traveller& each : travellers)
        counts.back() += parts.emplace_back(Part(each.piece, To(each), member)).numel();
    }
    const bool in_order = travellers.size() == 1 && To(travellers[0]) == 0;
    return in_order ? travellers[0].piece : Packed(std::move(parts));
  }

  static Tensor PackedPieces(std::span<const Traveller> travellers) {
    std::vector<Tensor> pieces;
    for (const Traveller& each : travellers) pieces.push_back(each.piece);
    return Packed(std::move(pieces));
  }

  void AllReduce(std::span<Traveller> travellers) const {
    Unpacker sums(distributed::AllReduce(PackedPieces(travellers), Group()));
    for (Traveller& each : travellers) each.piece = sums.Next(each.piece.shape());
  }

  void ReduceScatter(std::span<Traveller> travellers) const {
    Dims counts;
    const Tensor packed = PackedByMember(travellers, counts);
    Unpacker sums(distributed::ReduceScatter(packed, Group(), counts));
    for (Traveller& each : travellers)
      each.piece = sums.Next(PartShape(Block(each), To(each), own_));
  }

  void AllGather(std::span<Traveller> travellers) const {
    Dims counts(size_, 0);
    for (int64_t member = 0; member < size_; ++member) {
      for (const Traveller& each : travellers)
        counts[member] += Product(PartShape(Block(each), From(each), member));
    }
    Unpacker all(distributed::AllGather(PackedPieces(travellers), Group(), counts));
    if (travellers.size() == 1 && From(travellers[0]) == 0) {
      travellers[0].piece = all.Next(Block(travellers[0]));
      return;
    }
    std::vector<std::vector<Tensor>> parts(travellers.size());
    for (int64_t member = 0; member < size_; ++member) {
      for (size_t i = 0; const Traveller& each : travellers)
        parts[i++].push_back(all.Next(PartShape(Block(each), From(each), member)));
    }
    for (size_t i = 0; Traveller & each : travellers) each.piece = Joined(parts[i++], From(each));
  }

  void AllToAll(Traveller& traveller) const {
    const Dims result = PartShape(Block(traveller), To(traveller), own_);
    Dims sent;
    Dims received;
    for (int64_t member = 0; member < size_; ++member)
      received.push_back(Product(PartShape(result, From(traveller), member)));
    const Tensor packed = PackedByMember({&traveller, 1}, sent);
    Unpacker all(distributed::AllToAll(packed, Group(), sent, received));
    if (From(traveller) == 0) {
      traveller.piece = all.Next(result);
      return;
    }
    std::vector<Tensor> parts;
    parts.reserve(size_);
    for (int64_t member = 0; member < size_; ++member)
      parts.push_back(all.Next(PartShape(result, From(traveller), member)));
    traveller.piece = Joined(parts, From(traveller));
  }

  const Placement& placement_;
  size_t axis_;
  int64_t position_;
  int64_t size_;
  int64_t own_;
};

// Sends each rank of the target the parts of its region that it lacks.
class Exchange {
 public:
  explicit Exchange(const Traveller& traveller)
      : traveller_(traveller),
        from_(traveller.hop.from),
        to_(traveller.hop.to),
        source_(PlacementOf(from_.device)),
        target_(PlacementOf(to_.device)),
        sender_(OwnPosition(source_)),
        receiver_(OwnPosition(target_)),
        // A rank in only one of the placements may lack the other's type of device.
        carrier_(source_.type == target_.type ? from_.device.local() : Device{}) {}

  Tensor Run() const {
    for (int64_t to = 0; sender_ >= 0 && to < target_.size(); ++to) {
      const std::optional<Region> region = Parcel(sender_, to);
      if (region && to != receiver_)
        distributed::Send(ops::To(Own(*region), {.device = carrier_}), target_.ranks[to]);
    }
    if (receiver_ < 0) return {};
    const Region wanted = RegionOf(traveller_.shape, target_, to_.sbp, receiver_);
    const ops::TensorOptions options{traveller_.dtype, to_.device.local()};
    if (!LeadsPartials(target_, to_.sbp, receiver_)) return ops::Zeros(wanted.shape, options);
    Tensor result;
    for (int64_t from = 0; from < source_.size(); ++from) {
      const std::optional<Region> region = Parcel(from, receiver_);
      if (!region) continue;
      Tensor part = from == sender_ ? Own(*region)
                                    : distributed::Receive(region->shape, traveller_.dtype,
                                                           carrier_, source_.ranks[from]);
      if (region->shape == wanted.shape) return part;
      if (!result) result = ops::Empty(wanted.shape, options);
      ops::CopyInPlace(Cut(result, wanted, *region), part);
    }
    return result ? result : ops::Empty(wanted.shape, options);
  }

 private:
  // What the rank at one position supplies to the rank at the other.
  std::optional<Region> Parcel(int64_t from, int64_t to) const {
    if (!LeadsPartials(target_, to_.sbp, to)) return std::nullopt;
    // Among equal copies a rank takes its own, and strangers spread the load.
    const int64_t before = source_.PositionOf(target_.ranks[to]);
    const Dims preferred = source_.CoordinatesAt(before >= 0 ? before : to % source_.size());
    const Dims coordinates = source_.CoordinatesAt(from);
    for (size_t axis = 0; axis < preferred.size(); ++axis) {
      if (from_.sbp[axis] == kBroadcast && coordinates[axis] != preferred[axis])
        return std::nullopt;
    }
    Region region = Overlap(RegionOf(traveller_.shape, source_, from_.sbp, from),
                            RegionOf(traveller_.shape, target_, to_.sbp, to));
    return Product(region.shape) > 0 ? std::optional(std::move(region)) : std::nullopt;
  }

  static Tensor Cut(Tensor piece, const Region& held, const Region& region) {
    for (int64_t dim = 0; dim < piece.rank(); ++dim)
      piece = ops::Narrow(piece, dim, region.start[dim] - held.start[dim], region.shape[dim]);
    return piece;
  }
  Tensor Own(const Region& region) const {
    return Cut(traveller_.piece, RegionOf(traveller_.shape, source_, from_.sbp, sender_), region);
  }

  const Traveller& traveller_;
  const Spread& from_;
  const Spread& to_;
  const Placement& source_;
  const Placement& target_;
  int64_t sender_;
  int64_t receiver_;
  Device carrier_;
};

}  // namespace

void TakeHop(std::span<Traveller> travellers) {
  const Hop& hop = travellers[0].hop;
  if (hop.move == Move::kExchange) {
    travellers[0].piece = Exchange(travellers[0]).Run();
  } else if (const int64_t position = OwnPosition(PlacementOf(hop.from.device)); position >= 0) {
    Line(hop, position).Take(travellers);
  } else {
    for (Traveller& traveller : travellers) traveller.piece = {};
  }
}

}  // namespace oneflow::global
