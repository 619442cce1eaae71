#pragma once

#include "oneflow/base/function_ref.h"
#include "oneflow/distributed/global/boxing.h"
#include "oneflow/tensor/shard.h"

// Reading and writing this rank's piece of a global tensor: see Note [Global tensors]. Every rank
// calls these alike, within a PieceScope. Outside a placement, a piece is undefined.
namespace oneflow::global {

// The window through which ops read the tensor.
Window ReadWindow(const Tensor& tensor);
// The piece that the tensor would have in this layout. It may be the tensor's own memory.
Tensor Read(const Tensor& tensor, const Spread& spread);
// The same, in memory that nothing else holds.
Tensor ReadCopy(const Tensor& tensor, const Spread& spread);

// Whether the piece in this layout is the tensor's own memory, so that writing to it is enough.
bool IsDirect(const Tensor& tensor, const NdSbp& sbp);
// Lets `write` change the piece in the tensor's own sbp, and sees that the storage gets it.
void Modify(const Tensor& tensor, FunctionRef<void(const Tensor& piece)> write);
// Gives the tensor the value of which this is the piece in `sbp`.
void Write(const Tensor& tensor, const Tensor& piece, DType dtype, const NdSbp& sbp);

// Makes `piece` that of a tensor whose storage is new.
void Install(const Tensor& tensor, const NdSbp& sbp, Tensor piece);
// The layout for the tensor's storage in which it comes closest to having `sbp`.
NdSbp StorageSbpFor(const Tensor& tensor, const NdSbp& sbp);
// Gives a storage that is only a fill its piece, so that `tensor` has `sbp` if it can.
void Settle(const Tensor& tensor, const NdSbp& sbp);
// Spreads the tensor's storage anew, at once and for all its aliases.
void Respread(const Tensor& tensor, const NdSbp& sbp);

// Has the traced ops that follow see each tensor as spread by its entry of `sbps`. With `once`,
// they are boxed now; otherwise for each reader.
void ReadAs(TensorSpan tensors, std::span<const NdSbp> sbps, bool once, const Fusion& fusion);
// New tensors with these layouts, made with as few collectives as `fusion` allows.
std::vector<Tensor> SpreadAll(TensorSpan tensors, std::span<const NdSbp> sbps,
                              const Fusion& fusion);

}  // namespace oneflow::global
