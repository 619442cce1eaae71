#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "oneflow/tensor/sbp.h"
#include "oneflow/tensor/tensor.h"

// Note [Global tensors]: a global tensor has the shape, strides and offset that it would have on
// one device, and its device names a placement, so composites, views, gradients and version
// counters treat it like any other. Its storage has no bytes. It has a Shard instead: the dense
// layout of the whole storage, how that is spread, and this rank's piece. A view has no piece of
// its own. Each use works out from its strides which of its dimensions the storage's splits fall
// on, and where they fall on none, as in one row of a tensor split by rows, gathers the storage
// along those axes and scatters back what it writes. So aliases never disagree.
namespace oneflow {

struct Shard final : ShardSlot {
  // A piece that a trace has boxed, for other readers to share.
  struct Boxed {
    TensorMeta view;
    int64_t offset;
    Device device;
    NdSbp sbp;
    uint64_t writes;
    Tensor piece;
  };
  // What holds during one trace only.
  struct Traced {
    TraceId trace = 0;
    NdSbp read_as;             // If not empty, ops see this layout, as those under ZeRO do.
    bool keeps_grad = false;   // The gradient stays as it comes, to be reduced with the others.
    bool provisional = false;  // A search over the whole graph may yet change the layout.
    bool shares_boxing = true;
    std::vector<Boxed> boxed;
  };

  Shard(TensorMeta whole, NdSbp sbp) : whole(std::move(whole)), sbp(std::move(sbp)) {}

  // Null outside a trace, and if the active one has noted nothing.
  Traced* traced() const {
    return traced_ && traced_->trace == ActiveTrace() ? traced_.get() : nullptr;
  }
  Traced& Trace();
  static uint64_t NewStamp();

  TensorMeta whole;
  NdSbp sbp;
  // Dense, with its dimensions nested as in `whole`. Undefined outside the placement.
  Tensor piece;
  // While set, every element has this value and there is no piece. Such a storage is read in any
  // layout for nothing, and takes that of the first write, which lets gradient formulas start from
  // zeros without gathering.
  std::optional<Scalar> fill;
  // With a fill: the elements are random instead, and this draws a region of them, or on a rank
  // that has none, nothing. The first reader chooses the layout.
  std::function<Tensor(const std::optional<Region>&)> draw;
  // Changes when the piece is replaced, which tells a graph that holds the old one.
  uint64_t stamp = NewStamp();

 private:
  std::unique_ptr<Traced> traced_;
};

// Of a global tensor. A storage that has none yet gets one of zeros.
Shard& ShardOf(const Tensor& tensor);
// Whether the tensor has exactly the shard's own layout.
bool IsWhole(const Tensor& tensor, const Shard& shard);

// How a tensor sees its storage.
struct Window {
  NdSbp sbp;          // In the tensor's own dimensions.
  NdSbp storage_sbp;  // What the storage must be boxed to, for the piece to be a view of it.
};
// If the storage were spread as `storage_sbp`.
Window WindowOf(const Tensor& tensor, const Shard& shard, const NdSbp& storage_sbp);
NdSbp SbpOf(const Tensor& tensor);
// The tensor's piece at `position`, as an alias of the storage's piece in `window.storage_sbp`.
Tensor PieceThrough(const Tensor& tensor, const Shard& shard, const Window& window,
                    const Tensor& storage_piece, int64_t position);

// Dense strides for `shape`, with its dimensions nested as in `like`.
Dims PieceStrides(const Dims& shape, const TensorMeta& like);

}  // namespace oneflow
