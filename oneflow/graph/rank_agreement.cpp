#include "oneflow/graph/rank_agreement.h"

#include "oneflow/distributed/collectives.h"
#include "oneflow/distributed/global/draws.h"
#include "oneflow/distributed/global/watcher.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"

namespace oneflow::graph {

bool HoldsOnAllRanks(bool holds) {
  const distributed::GroupId all = distributed::GroupOf(global::EveryRank().ranks);
  return !ops::Item(distributed::AllReduce(ops::Full({}, !holds), all)).To<bool>();
}

SharedDraws::SharedDraws(std::span<const Ref<Generator>> generators) : generators_(generators) {
  for (const Ref<Generator>& generator : generators) {
    const RandomKey own = generator->state();
    states_.push_back({own, global::FirstRanksState(own, global::EveryRank())});
  }
  for (size_t i = 0; i < states_.size(); ++i) generators[i]->SetState(states_[i].shared);
}

SharedDraws::~SharedDraws() {
  for (size_t i = 0; const auto& [own, shared] : states_) {
    Generator& generator = *generators_[i++];
    generator.SetState({own.seed, own.draw + (generator.state().draw - shared.draw)});
  }
}

}  // namespace oneflow::graph
