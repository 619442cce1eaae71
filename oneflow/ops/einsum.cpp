#include <algorithm>
#include <bitset>
#include <cmath>

#include "oneflow/ops/autocast.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/contraction.api.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/matmul.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

// A letter's label is its code. The dimensions of an ellipsis count up to kLabels, from the right.
constexpr int64_t kFirstUnnamed = 128;
constexpr int64_t kLabels = kFirstUnnamed + kMaxRank;
using LabelSet = std::bitset<kLabels>;
// With more operands than this, they are joined from left to right, without a search.
constexpr size_t kMostToSearch = 64;

LabelSet SetOf(const Dims& labels) {
  LabelSet set;
  for (const int64_t label : labels) set.set(label);
  return set;
}

// A tensor with a label for each dimension.
struct Factor {
  int64_t DimOf(int64_t label) const { return std::ranges::find(labels, label) - labels.begin(); }
  Dims Among(const LabelSet& set) const {
    Dims found;
    for (const int64_t label : labels) {
      if (set[label]) found.push_back(label);
    }
    return found;
  }
  Dims SizesOf(const Dims& some) const {
    Dims sizes;
    for (const int64_t label : some) sizes.push_back(tensor.shape()[DimOf(label)]);
    return sizes;
  }
  Tensor InOrder(Dims order) const {
    for (int64_t& label : order) label = DimOf(label);
    return Permute(tensor, order);
  }
  // Takes the diagonal of each label that is there twice.
  void MergeRepeats() {
    for (int64_t d = 0; d < labels.ssize(); ++d) {
      const int64_t first = DimOf(labels[d]);
      if (first == d) continue;
      Require(tensor.size(first) == tensor.size(d), "dimensions ", first, " and ", d,
              " of an operand have one subscript, but different sizes");
      tensor = Movedim(Diagonal(tensor, 0, first, d), {-1}, {first});
      labels.erase_at(d--);
    }
  }
  void SumAllBut(const LabelSet& kept) {
    Dims dims = Among(~kept);
    if (dims.empty()) return;
    for (int64_t& label : dims) label = DimOf(label);
    tensor = Sum(tensor, dims);
    labels = Among(kept);
  }

  Tensor tensor;
  Dims labels;
};

// The product, summed over the labels that are not kept.
Factor Contract(Factor a, Factor b, const LabelSet& kept) {
  a.SumAllBut(kept | SetOf(b.labels));
  b.SumAllBut(kept | SetOf(a.labels));
  const LabelSet shared = SetOf(a.labels) & SetOf(b.labels);
  const Dims batch = a.Among(shared & kept);
  const Dims summed = a.Among(shared & ~kept);
  const Dims rows = a.Among(~shared);
  const Dims columns = b.Among(~shared);
  const auto grouped = [&](const Factor& factor, const Dims& first, const Dims& second) {
    Dims shape{Product(factor.SizesOf(first)), Product(factor.SizesOf(second))};
    if (!batch.empty()) shape.insert_at(0, Product(factor.SizesOf(batch)));
    return Reshape(factor.InOrder(Joined(Joined(batch, first), second)), shape);
  };
  const Tensor left = grouped(a, rows, summed);
  const Tensor right = grouped(b, summed, columns);
  const Tensor product = summed.empty() ? Mul(left, right) : Matmul(left, right);
  const Dims outer = Joined(batch, rows);
  return {Reshape(product, Joined(a.SizesOf(outer), b.SizesOf(columns))), Joined(outer, columns)};
}

class Contraction {
 public:
  // A dimension of size 1 that is broadcast plays no part, and is dropped.
  Contraction(std::vector<Factor> factors, const Dims& result)
      : factors_(std::move(factors)), result_(result) {
    sizes_.fill(1);
    for (Factor& factor : factors_) {
      factor.MergeRepeats();
      for (int64_t d = 0; d < factor.labels.ssize(); ++d) {
        int64_t& size = sizes_[factor.labels[d]];
        const int64_t own = factor.tensor.size(d);
        Require(own == 1 || size == 1 || own == size, "dimensions of sizes ", size, " and ", own,
                " are paired, and cannot be broadcast");
        if (own != 1) size = own;
      }
    }
    for (Factor& factor : factors_) {
      for (int64_t d = factor.labels.ssize() - 1; d >= 0; --d) {
        if (factor.tensor.size(d) == sizes_[factor.labels[d]]) continue;
        factor.tensor = Squeeze(factor.tensor, Dims{d});
        factor.labels.erase_at(d);
      }
    }
  }

  Tensor Run() {
    while (factors_.size() > 1) {
      const auto [i, j] = BestPair();
      factors_[i] = Contract(factors_[i], factors_[j], NeededBesides(i, j));
      factors_.erase(factors_.begin() + static_cast<ptrdiff_t>(j));
    }
    factors_[0].SumAllBut(SetOf(result_));
    return factors_[0].InOrder(result_);
  }

 private:
  LabelSet NeededBesides(size_t i, size_t j) const {
    LabelSet needed = SetOf(result_);
    for (size_t k = 0; k < factors_.size(); ++k) {
      if (k != i && k != j) needed |= SetOf(factors_[k].labels);
    }
    return needed;
  }

  // Pairs that share a label come before outer products.
  std::pair<size_t, size_t> BestPair() const {
    std::pair<size_t, size_t> best{0, 1};
    if (factors_.size() == 2 || factors_.size() > kMostToSearch) return best;
    std::pair least{true, HUGE_VAL};
    for (size_t j = 1; j < factors_.size(); ++j) {
      for (size_t i = 0; i < j; ++i) {
        const LabelSet left = SetOf(factors_[i].labels);
        const LabelSet right = SetOf(factors_[j].labels);
        const LabelSet remaining = (left | right) & NeededBesides(i, j);
        std::pair cost{(left & right).none(), 1.0};
        for (int64_t label = 0; label < kLabels; ++label)
          cost.second *= remaining[label] ? static_cast<double>(sizes_[label]) : 1;
        if (cost < least) std::tie(least, best) = std::pair{cost, std::pair{i, j}};
      }
    }
    return best;
  }

  std::vector<Factor> factors_;
  Dims result_;
  std::array<int64_t, kLabels> sizes_{};
};

struct Subscripts {
  explicit Subscripts(std::string_view text) {
    for (size_t i = 0; i < text.size(); ++i) {
      const char letter = text[i];
      if (text.substr(i).starts_with("...") && !ellipsis_at) {
        ellipsis_at = letters.ssize();
        i += 2;
      } else if (letter != ' ') {
        Require((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'),
                "expected letters and at most one '...', but got '", text, "'");
        letters.push_back(letter);
      }
    }
  }
  Dims Labels(int64_t unnamed) const {
    Dims labels = letters;
    for (int64_t k = 1; ellipsis_at && k <= unnamed; ++k)
      labels.insert_at(*ellipsis_at, kLabels - k);
    return labels;
  }

  Dims letters;
  std::optional<int64_t> ellipsis_at;
};

}  // namespace

Tensor Einsum(std::string_view equation, TensorSpan operands) {
  const size_t arrow = equation.find("->");
  std::string_view inputs = equation.substr(0, arrow);
  Require(std::ranges::count(inputs, ',') + 1 == std::ssize(operands), "the equation '", equation,
          "' does not fit ", operands.size(), " operands");
  std::vector<Factor> factors;
  std::array<int64_t, kFirstUnnamed> uses{};
  int64_t most_unnamed = 0;
  for (const Tensor& operand : operands) {
    const std::string_view text = inputs.substr(0, inputs.find(','));
    inputs.remove_prefix(std::min(text.size() + 1, inputs.size()));
    const Subscripts subscripts(text);
    const int64_t unnamed = operand.rank() - subscripts.letters.ssize();
    Require(unnamed == 0 || (unnamed > 0 && subscripts.ellipsis_at), "the subscripts '", text,
            "' do not fit an operand of shape ", operand.shape());
    most_unnamed = std::max(most_unnamed, unnamed);
    for (const int64_t letter : subscripts.letters) ++uses[letter];
    factors.push_back({operand, subscripts.Labels(unnamed)});
  }
  const bool is_implicit = arrow == std::string_view::npos;
  Subscripts result(is_implicit ? "..." : equation.substr(arrow + 2));
  for (int64_t letter = 0; is_implicit && letter < kFirstUnnamed; ++letter) {
    if (uses[letter] == 1) result.letters.push_back(letter);
  }
  for (const int64_t letter : result.letters) {
    Require(std::exchange(uses[letter], 0) > 0, "each subscript of the result in '", equation,
            "' must be there once, and belong to an operand");
  }
  return Contraction(std::move(factors), result.Labels(most_unnamed)).Run();
}

Tensor Tensordot(const Tensor& a, const Tensor& b, const Dims& dims_a, const Dims& dims_b) {
  Require(dims_a.size() == dims_b.size(), "the dimensions ", dims_a, " and ", dims_b,
          " differ in number");
  Require<kIndexError>(dims_a.empty() || (a.rank() > 0 && b.rank() > 0),
                       "a 0-dim tensor has no dimension to sum over");
  RequireOneDType(Autocast(a, AutocastPolicy::kLower), Autocast(b, AutocastPolicy::kLower));
  Factor left{a};
  Factor right{b};
  Dims result;
  const auto label = [&](Factor& factor, const Dims& summed, int64_t first) {
    const DimMask mask = ToDimMask(summed, factor.tensor.rank());
    for (int64_t d = 0; d < factor.tensor.rank(); ++d) {
      factor.labels.push_back(first + d);
      if (!Contains(mask, d)) result.push_back(first + d);
    }
  };
  label(left, dims_a, 0);
  label(right, dims_b, kMaxRank);
  for (size_t i = 0; i < dims_a.size(); ++i)
    right.labels[WrapDim(dims_b[i], b.rank())] = WrapDim(dims_a[i], a.rank());
  return Contiguous(Contraction({left, right}, result).Run());
}

}  // namespace oneflow::ops
