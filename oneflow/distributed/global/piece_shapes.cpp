#include "oneflow/distributed/global/piece_shapes.h"

#include <algorithm>

#include "oneflow/dispatch/interpreter.h"
#include "oneflow/distributed/collectives.h"
#include "oneflow/distributed/global/watcher.h"
#include "oneflow/ops/creation.api.h"

namespace oneflow::global {
namespace {

// What one rank tells the others.
struct Report {
  Dims Shape() const { return {sizes.begin(), sizes.begin() + rank}; }

  uint64_t layout;  // A digest of the placement and the sbp.
  int64_t dtype;
  int64_t requires_grad;
  int64_t rank;
  std::array<int64_t, kMaxRank> sizes;
};

uint64_t Digest(const Placement& placement, const NdSbp& sbp) {
  uint64_t digest = static_cast<uint64_t>(placement.type);
  for (const Dims* list : {&placement.mesh, &placement.ranks, &sbp}) {
    for (const int64_t word : *list) digest = (digest + word + 3) * 0x9E3779B97F4A7C15U;
  }
  return digest;
}

// Raises unless all ranks were given one layout.
std::vector<Report> ReportsOfAll(const Tensor& tensor, const Placement& placement,
                                 const NdSbp& sbp) {
  Report own{Digest(placement, sbp), static_cast<int64_t>(tensor.dtype()),
             static_cast<int64_t>(RecordsHistory({tensor})), tensor.rank()};
  std::ranges::copy(tensor.shape(), own.sizes.begin());
  constexpr int64_t kWords = sizeof(Report) / sizeof(int64_t);
  const EagerScope eager;
  const Dims ranks = EveryRank().ranks;
  const Tensor words = ops::Empty({kWords}, {DType::kInt64});
  *reinterpret_cast<Report*>(words.data()) = own;
  const Tensor all =
      distributed::AllGather(words, distributed::GroupOf(ranks), Dims(ranks.size(), kWords));
  const auto* const first = reinterpret_cast<const Report*>(all.data());
  for (const int64_t rank : ranks) {
    Require(first[rank].layout == own.layout, "this rank was given ", placement, " and ",
            DescribeSbp(sbp), ", but rank ", rank, " another placement or sbp");
  }
  return {first, first + ranks.size()};
}

// Adds up the pieces that differ only in where they lie along one dimension.
Dims WholeShape(const std::vector<Report>& reports, const Placement& placement, const NdSbp& sbp) {
  Dims shape(reports[placement.ranks[0]].rank, 0);
  for (int64_t position = 0; position < placement.size(); ++position) {
    const Dims coordinates = placement.CoordinatesAt(position);
    for (int64_t dim = 0; dim < shape.ssize(); ++dim) {
      bool counts = true;
      for (size_t axis = 0; axis < sbp.size(); ++axis)
        counts &= sbp[axis] == dim || coordinates[axis] == 0;
      if (counts)
        shape[dim] = CheckedAdd(shape[dim], reports[placement.ranks[position]].sizes[dim]);
    }
  }
  return shape;
}

}  // namespace

Whole AgreeOnWhole(const Tensor& piece, const Placement& placement, const NdSbp& sbp) {
  const std::vector<Report> reports = ReportsOfAll(piece, placement, sbp);
  const int64_t leader = placement.ranks[0];
  const Report& first = reports[leader];
  RequireValid(sbp, placement, first.Shape());
  const Dims shape = WholeShape(reports, placement, sbp);
  for (int64_t position = 0; position < placement.size(); ++position) {
    const int64_t rank = placement.ranks[position];
    const Report& report = reports[rank];
    Require(report.dtype == first.dtype, "the piece of rank ", leader, " is ",
            static_cast<DType>(first.dtype), ", but that of rank ", rank, " is ",
            static_cast<DType>(report.dtype));
    Require(report.requires_grad == first.requires_grad, "of the pieces of ranks ", leader, " and ",
            rank, ", only one requires grad");
    const Dims expected = RegionOf(shape, placement, sbp, position).shape;
    Require(report.Shape() == expected, "the pieces do not fit: in a tensor of shape ", shape,
            " spread as ", DescribeSbp(sbp), ", that of rank ", rank, " has shape ", expected,
            ", but got ", report.Shape());
  }
  return {shape, static_cast<DType>(first.dtype), first.requires_grad != 0};
}

Whole AssumeWhole(const Tensor& piece, const Placement& placement, const NdSbp& sbp) {
  Dims shape = piece.shape();
  RequireValid(sbp, placement, shape);
  for (size_t axis = 0; axis < sbp.size(); ++axis) {
    if (IsSplit(sbp[axis])) shape[sbp[axis]] = CheckedMul(shape[sbp[axis]], placement.mesh[axis]);
  }
  return {shape, piece.dtype(), RecordsHistory({piece})};
}

void RequireSameRequest(const Tensor& tensor, const Placement& placement, const NdSbp& sbp) {
  for (size_t rank = 0; const Report& report : ReportsOfAll(tensor, placement, sbp)) {
    const auto dtype = static_cast<DType>(report.dtype);
    Require(report.Shape() == tensor.shape() && dtype == tensor.dtype(), "this rank has a ",
            tensor.dtype(), " tensor of shape ", tensor.shape(), ", but rank ", rank++, " a ",
            dtype, " one of shape ", report.Shape());
  }
}

}  // namespace oneflow::global
