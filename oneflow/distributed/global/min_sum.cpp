#include "oneflow/distributed/global/min_sum.h"

#include <algorithm>
#include <cmath>

namespace oneflow::global {
namespace {

constexpr int kRounds = 60;

class Solver {
 public:
  explicit Solver(const MinSumProblem& problem)
      : problem_(problem), links_(problem.singles.size()), messages_(2 * problem.pairs.size()) {
    for (size_t i = 0; const MinSumProblem::Pair& pair : problem.pairs) {
      links_[pair.first].push_back({&pair, pair.second, true, 2 * i});
      links_[pair.second].push_back({&pair, pair.first, false, 2 * i + 1});
      messages_[2 * i].resize(Options(pair.first));
      messages_[2 * i + 1].resize(Options(pair.second));
      ++i;
    }
  }

  double Total(const std::vector<size_t>& chosen) const {
    double total = 0;
    for (size_t choice = 0; choice < chosen.size(); ++choice) {
      total += problem_.singles[choice][chosen[choice]];
      for (const Link& link : links_[choice])
        total += link.is_later ? Cost(link, chosen[choice], chosen[link.other]) : 0;
    }
    return total;
  }

  std::vector<size_t> Round() {
    for (size_t choice = 0; choice < links_.size(); ++choice) Send(choice, true);
    for (size_t choice = links_.size(); choice-- > 0;) Send(choice, false);
    std::vector<size_t> chosen(links_.size());
    for (size_t choice = 0; choice < links_.size(); ++choice) {
      std::vector<double> costs = problem_.singles[choice];
      for (const Link& link : links_[choice]) {
        for (size_t option = 0; option < costs.size(); ++option) {
          costs[option] += link.is_later ? messages_[link.inbox][option]
                                         : Cost(link, option, chosen[link.other]);
        }
      }
      chosen[choice] = std::ranges::min_element(costs) - costs.begin();
    }
    return chosen;
  }

 private:
  struct Link {
    const MinSumProblem::Pair* pair;
    size_t other;
    bool is_later;
    size_t inbox;  // The other end's is its neighbour in `messages_`.
  };

  size_t Options(size_t choice) const { return problem_.singles[choice].size(); }
  double Cost(const Link& link, size_t own, size_t theirs) const {
    const size_t width = Options(link.pair->second);
    return link.pair->costs[link.is_later ? own * width + theirs : theirs * width + own];
  }

  void Send(size_t choice, bool to_later) {
    const std::vector<Link>& links = links_[choice];
    std::vector<double> belief = problem_.singles[choice];
    for (const Link& link : links) {
      for (size_t option = 0; option < belief.size(); ++option)
        belief[option] += messages_[link.inbox][option];
    }
    const auto later = std::ranges::count(links, true, &Link::is_later);
    const auto chains = static_cast<double>(std::max(later, std::ssize(links) - later));
    for (const Link& link : links) {
      if (link.is_later != to_later) continue;
      std::vector<double>& message = messages_[link.inbox ^ 1U];
      std::ranges::fill(message, HUGE_VAL);
      for (size_t own = 0; own < belief.size(); ++own) {
        const double share = belief[own] / chains - messages_[link.inbox][own];
        for (size_t theirs = 0; theirs < message.size(); ++theirs)
          message[theirs] = std::min(message[theirs], share + Cost(link, own, theirs));
      }
      const double least = std::ranges::min(message);
      for (double& value : message) value -= least;
    }
  }

  const MinSumProblem& problem_;
  std::vector<std::vector<Link>> links_;
  std::vector<std::vector<double>> messages_;
};

}  // namespace

std::vector<size_t> Minimize(const MinSumProblem& problem, std::vector<size_t> start) {
  Solver solver(problem);
  double least = solver.Total(start);
  for (int round = 0; round < kRounds; ++round) {
    std::vector<size_t> chosen = solver.Round();
    if (const double total = solver.Total(chosen); total < least) {
      least = total;
      start = std::move(chosen);
    }
  }
  return start;
}

}  // namespace oneflow::global
