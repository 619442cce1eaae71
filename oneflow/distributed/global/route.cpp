#include "oneflow/distributed/global/route.h"

#include <algorithm>
#include <array>
#include <optional>

namespace oneflow::global {
namespace {

// Along an axis of one rank, all sbps are the same thing.
Spread Normalized(Spread spread) {
  const Dims& mesh = PlacementOf(spread.device).mesh;
  for (size_t axis = 0; axis < mesh.size(); ++axis) {
    if (mesh[axis] == 1) spread.sbp[axis] = kBroadcast;
  }
  return spread;
}

// A collective along an axis cannot cut or join a dimension that an inner axis cuts further.
bool IsCutInside(const NdSbp& sbp, size_t axis, Sbp split) {
  return IsSplit(split) && std::find(sbp.begin() + axis + 1, sbp.end(), split) != sbp.end();
}

bool CanHop(const NdSbp& now, const NdSbp& goal, size_t axis) {
  if (IsCutInside(now, axis, now[axis]) || IsCutInside(now, axis, goal[axis])) return false;
  for (size_t outer = 0; outer < axis && IsSplit(goal[axis]); ++outer) {
    const bool would_block = now[outer] == goal[axis] || goal[outer] == goal[axis];
    if (now[outer] != goal[outer] && would_block) return false;
  }
  return true;
}

void AddHop(std::vector<Hop>& route, Spread& now, size_t axis, Sbp sbp) {
  const Spread before = now;
  now.sbp[axis] = sbp;
  route.push_back({MoveBetween(before.sbp[axis], sbp), axis, before, now});
}

std::optional<std::vector<Hop>> AxisByAxis(Spread now, const NdSbp& goal) {
  std::vector<Hop> route;
  while (now.sbp != goal) {
    std::optional<std::pair<Move, size_t>> best;
    for (size_t axis = 0; axis < goal.size(); ++axis) {
      if (now.sbp[axis] == goal[axis] || !CanHop(now.sbp, goal, axis)) continue;
      const std::pair hop(MoveBetween(now.sbp[axis], goal[axis]), axis);
      best = std::min(best.value_or(hop), hop);
    }
    if (!best) return std::nullopt;
    AddHop(route, now, best->second, goal[best->second]);
  }
  return route;
}

// Where to scatter a sum that is then to be exchanged: the longest dimension that allows it.
Sbp ScatterDim(const Dims& shape, const NdSbp& sbp, size_t axis) {
  Sbp best = kBroadcast;
  for (Sbp dim = 0; dim < shape.ssize(); ++dim) {
    if (!IsCutInside(sbp, axis, dim) && (best == kBroadcast || shape[dim] > shape[best]))
      best = dim;
  }
  return best;
}

}  // namespace

std::string_view NameOf(Move move) {
  static constexpr std::array<std::string_view, 8> kNames = {
      "slice",      "reduce-scatter", "all-to-all", "all-reduce",
      "all-gather", "keep-first",     "pad",        "send-receive"};
  return kNames[static_cast<size_t>(move)];
}

Move MoveBetween(Sbp from, Sbp to) {
  if (from == kBroadcast) return to == kPartial ? Move::kKeepFirst : Move::kSlice;
  if (from == kPartial) return to == kBroadcast ? Move::kAllReduce : Move::kReduceScatter;
  return IsSplit(to) ? Move::kAllToAll : to == kPartial ? Move::kPad : Move::kAllGather;
}

double ShareSent(Move move, int64_t parts) {
  const double others = 1 - 1 / static_cast<double>(parts);
  if (move == Move::kAllGather || move == Move::kReduceScatter) return others;
  if (move == Move::kAllToAll) return others / static_cast<double>(parts);
  return move == Move::kAllReduce ? 2 * others : 0;
}

std::vector<Hop> RouteOf(const Dims& shape, const Spread& from, const Spread& to) {
  const Placement& source = PlacementOf(from.device);
  const Placement& target = PlacementOf(to.device);
  Spread now = Normalized(from);
  const Spread goal = Normalized(to);
  if (source.mesh == target.mesh && source.ranks == target.ranks) {
    if (std::optional<std::vector<Hop>> route = AxisByAxis(now, goal.sbp)) return std::move(*route);
  }
  std::vector<Hop> route;
  for (size_t axis = 0; axis < now.sbp.size(); ++axis) {
    if (now.sbp[axis] == kPartial) AddHop(route, now, axis, ScatterDim(shape, now.sbp, axis));
  }
  route.push_back({Move::kExchange, 0, now, goal});
  return route;
}

Region Overlap(const Region& a, const Region& b) {
  Region both = a;
  for (size_t dim = 0; dim < a.shape.size(); ++dim) {
    const int64_t end = std::min(a.start[dim] + a.shape[dim], b.start[dim] + b.shape[dim]);
    both.start[dim] = std::max(a.start[dim], b.start[dim]);
    both.shape[dim] = std::max<int64_t>(end - both.start[dim], 0);
  }
  return both;
}

double ElementsSent(const Dims& shape, const Hop& hop) {
  const Placement& source = PlacementOf(hop.from.device);
  if (hop.move != Move::kExchange) {
    auto held = static_cast<double>(Product(shape) * source.size());
    for (size_t axis = 0; axis < source.mesh.size(); ++axis) {
      if (axis != hop.axis && IsSplit(hop.from.sbp[axis]))
        held /= static_cast<double>(source.mesh[axis]);
    }
    return held * ShareSent(hop.move, source.mesh[hop.axis]);
  }
  const Placement& target = PlacementOf(hop.to.device);
  int64_t total = 0;
  for (int64_t position = 0; position < target.size(); ++position) {
    if (!LeadsPartials(target, hop.to.sbp, position)) continue;
    const Region wanted = RegionOf(shape, target, hop.to.sbp, position);
    total += Product(wanted.shape);
    const int64_t before = source.PositionOf(target.ranks[position]);
    if (before >= 0)
      total -= Product(Overlap(wanted, RegionOf(shape, source, hop.from.sbp, before)).shape);
  }
  return static_cast<double>(total);
}

}  // namespace oneflow::global
