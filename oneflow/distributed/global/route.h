#pragma once

#include <vector>

#include "oneflow/tensor/sbp.h"

// Which collectives take a tensor from one layout to another, and what they cost. All of it depends
// on logical shapes alone, so every rank comes to the same answer.
namespace oneflow::global {

struct Spread {
  Device device;
  NdSbp sbp;

  bool operator==(const Spread&) const = default;
};

// In the order in which a route prefers them: those that shrink the pieces come first.
enum class Move : uint8_t {
  kSlice,
  kReduceScatter,
  kAllToAll,
  kAllReduce,
  kAllGather,
  kKeepFirst,
  kPad,
  // From any layout that is not partial to any other: each rank is sent what it lacks.
  kExchange,
};
std::string_view NameOf(Move move);
// Along one axis, between two sbps that differ.
Move MoveBetween(Sbp from, Sbp to);
// What each of `parts` ranks sends, as a share of what they hold or sum between them.
double ShareSent(Move move, int64_t parts);

struct Hop {
  Move move;
  size_t axis;  // Of the mesh, unless it is an exchange.
  Spread from;
  Spread to;
};

// Empty if every rank has its piece already, if perhaps on another type of device.
std::vector<Hop> RouteOf(const Dims& shape, const Spread& from, const Spread& to);
// By all ranks together.
double ElementsSent(const Dims& shape, const Hop& hop);

Region Overlap(const Region& a, const Region& b);

}  // namespace oneflow::global
