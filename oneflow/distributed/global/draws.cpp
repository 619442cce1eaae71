#include "oneflow/distributed/global/draws.h"

#include <cstring>

#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/dispatch/random_part.h"
#include "oneflow/distributed/collectives.h"
#include "oneflow/distributed/global/watcher.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::global {
namespace {

// Every rank's generator moves on as one device's would, in the placement or not. The numbers are
// those of the first rank's, so ranks that were seeded apart still agree. A job draws when it runs,
// and has its generators agree then.
Ref<Generator> AgreedGenerator(Generator* given, Device device) {
  if (Tracing() || device.is_meta()) return Ref<Generator>::Share(given);
  Generator& own = given ? *given : DefaultGenerator(device.local());
  auto agreed = MakeRef<Generator>(own.device());
  agreed->SetState(FirstRanksState(own.Draw(), PlacementOf(device)));
  return agreed;
}

// The kernel cuts one dimension, and views cut any others.
Tensor DrawRegion(const OpExpr& op, const RandomAttrs& fields, Generator* generator,
                  const Dims& whole, const Region& region) {
  const int64_t cut = std::ranges::mismatch(whole, region.shape).in1 - whole.begin();
  if (cut == whole.ssize()) return ApplyAll({op, {}, Attrs(fields, whole), nullptr, generator})[0];
  Dims shape = whole;
  shape[cut] = region.shape[cut];
  const int64_t inner = ContiguousStrides(whole)[cut];
  // A job skips an op whose result is empty, and would fall behind the other ranks' draws.
  const int64_t length = std::exchange(shape[cut], std::max<int64_t>(shape[cut], 1));
  const RandomPart part{region.start[cut] * inner, shape[cut] * inner, whole[cut] * inner};
  Tensor piece = ApplyAll({op, {}, Attrs(fields, shape, part.ToList()), nullptr, generator})[0];
  piece = ops::Narrow(piece, cut, 0, length);
  for (int64_t dim = cut + 1; dim < whole.ssize(); ++dim)
    piece = ops::Narrow(piece, dim, region.start[dim], region.shape[dim]);
  return piece;
}

}  // namespace

decltype(Shard::draw) PutOffDraw(const OpCall& call, const TensorMeta& whole) {
  auto fields = call.attrs.As<RandomAttrs>();
  fields.device = whole.device.local();
  return [op = &call.op, fields, shape = whole.shape,
          generator =
              AgreedGenerator(call.generator, whole.device)](const std::optional<Region>& region) {
    if (region) return DrawRegion(*op, fields, generator.get(), shape, *region);
    const Watcher* watcher = Watcher::Active();
    if (watcher && !watcher->defers && Product(shape) > 0)
      ApplyAll({*op, {}, Attrs(fields, Dims{1}), nullptr, generator.get()});
    return Tensor();
  };
}

RandomKey FirstRanksState(RandomKey own, const Placement& placement) {
  if (placement.size() == 1 || OwnPosition(placement) < 0) return own;
  const Tensor words = ops::Empty({2}, {DType::kInt64});
  std::memcpy(words.data(), &own, sizeof(own));
  const Tensor first = distributed::Broadcast(words, distributed::GroupOf(placement.ranks), 0);
  std::memcpy(static_cast<void*>(&own), first.data(), sizeof(own));
  return own;
}

}  // namespace oneflow::global
