#include "oneflow/distributed/global/boxing.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "oneflow/base/settings.h"
#include "oneflow/distributed/collectives.h"
#include "oneflow/distributed/global/hops.h"
#include "oneflow/distributed/global/watcher.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"

namespace oneflow::global {
namespace {

bool logs = Environment("ONEFLOW_DEBUG_BOXING") == "1";

void Log(const Boxing& boxing, const std::vector<Hop>& route, const Watcher* watcher) {
  std::string moves;
  double elements = 0;
  for (const Hop& hop : route) {
    moves += Join({moves.empty() ? "" : " + ", NameOf(hop.move)});
    elements += ElementsSent(boxing.shape, hop);
  }
  const bool stays = boxing.from.device == boxing.to.device;
  const std::string text =
      Join({"boxing ", boxing.dtype, boxing.shape, " from ", DescribeSbp(boxing.from.sbp), " on ",
            boxing.from.device, " to ", DescribeSbp(boxing.to.sbp),
            stays ? "" : Join({" on ", boxing.to.device}), " by ", moves, ": ",
            std::llround(elements) * SizeOf(boxing.dtype), " bytes, at ",
            watcher && !watcher->line.empty() ? watcher->line : Host().user_line(), "\n"});
  std::fputs(text.c_str(), stderr);
}

std::vector<Hop> Announce(const Boxing& boxing) {
  std::vector<Hop> route = RouteOf(boxing.shape, boxing.from, boxing.to);
  if (route.empty()) return route;
  const Placement& source = PlacementOf(boxing.from.device);
  Watcher* watcher = Watcher::Active();
  const auto sends = [&](const Hop& hop) { return ElementsSent(boxing.shape, hop) > 0; };
  if (watcher && std::ranges::any_of(route, sends))
    watcher->NoteBoxing(source, PlacementOf(boxing.to.device));
  if (logs && OwnPosition(source) == 0) Log(boxing, route, watcher);
  return route;
}

Tensor Follow(const Boxing& boxing, const std::vector<Hop>& route) {
  const Device device = boxing.to.device;
  if (device.is_meta()) {
    const int64_t position = OwnPosition(PlacementOf(device));
    if (position < 0) return {};
    return ops::Empty(RegionOf(boxing.shape, PlacementOf(device), boxing.to.sbp, position).shape,
                      {boxing.dtype, device.local()});
  }
  Traveller traveller{boxing.piece, boxing.shape, boxing.dtype};
  for (const Hop& hop : route) {
    traveller.hop = hop;
    TakeHop({&traveller, 1});
  }
  return traveller.piece ? ops::To(traveller.piece, {.device = device.local()}) : Tensor();
}

bool CanJoin(const Boxing& boxing, const std::vector<Hop>& route, const Fusion& fusion) {
  if (route.size() != 1 || boxing.from.device != boxing.to.device || boxing.to.device.is_meta())
    return false;
  const Move move = route[0].move;
  return (move == Move::kAllReduce && fusion.all_reduce) ||
         (move == Move::kReduceScatter && fusion.reduce_scatter) ||
         (move == Move::kAllGather && fusion.all_gather);
}

struct Bucket {
  bool Takes(const Traveller& other, int64_t more, const Fusion& fusion) const {
    const Traveller& first = travellers[0];
    return first.dtype == other.dtype && first.hop.move == other.hop.move &&
           first.hop.axis == other.hop.axis && first.hop.from.device == other.hop.from.device &&
           bytes + more <= fusion.most_bytes && std::ssize(travellers) < fusion.most_tensors;
  }

  std::vector<Traveller> travellers;
  std::vector<size_t> indices;
  int64_t bytes = 0;
};

}  // namespace

Tensor Box(const Boxing& boxing) {
  return boxing.from == boxing.to ? boxing.piece : Follow(boxing, Announce(boxing));
}

std::vector<Tensor> BoxAll(std::span<const Boxing> boxings, const Fusion& fusion) {
  std::vector<Tensor> pieces(boxings.size());
  std::vector<Bucket> buckets;
  for (size_t i = 0; i < boxings.size(); ++i) {
    const Boxing& boxing = boxings[i];
    const std::vector<Hop> route = Announce(boxing);
    if (!CanJoin(boxing, route, fusion)) {
      pieces[i] = Follow(boxing, route);
      continue;
    }
    // The first rank's size, since all ranks must fill their buckets alike.
    const Placement& placement = PlacementOf(boxing.from.device);
    const NdSbp& larger = route[0].move == Move::kAllGather ? boxing.to.sbp : boxing.from.sbp;
    const int64_t bytes =
        Product(RegionOf(boxing.shape, placement, larger, 0).shape) * SizeOf(boxing.dtype);
    const Traveller traveller{boxing.piece, boxing.shape, boxing.dtype, route[0]};
    const auto found = std::ranges::find_if(
        buckets, [&](const Bucket& bucket) { return bucket.Takes(traveller, bytes, fusion); });
    Bucket& bucket = found == buckets.end() ? buckets.emplace_back() : *found;
    bucket.travellers.push_back(traveller);
    bucket.indices.push_back(i);
    bucket.bytes += bytes;
  }
  for (Bucket& bucket : buckets) {
    TakeHop(bucket.travellers);
    for (size_t i = 0; i < bucket.indices.size(); ++i)
      pieces[bucket.indices[i]] = std::move(bucket.travellers[i].piece);
  }
  return pieces;
}

void SetBoxingLog(bool on) { logs = on; }

}  // namespace oneflow::global
