#pragma once

#include <cstddef>
#include <vector>

namespace oneflow::global {

// Choices to be made so that a sum of costs, each of one choice or two, is small.
struct MinSumProblem {
  struct Pair {
    size_t first;  // Less than `second`.
    size_t second;
    std::vector<double> costs;  // A row for each option of the first.
  };

  std::vector<std::vector<double>> singles;  // For each choice, the cost of each option.
  std::vector<Pair> pairs;
};

// An option for each choice, by sequential tree-reweighted message passing: exact on chains, and in
// time linear in the problem's size. The result never costs more than `start`.
std::vector<size_t> Minimize(const MinSumProblem& problem, std::vector<size_t> start);

}  // namespace oneflow::global
