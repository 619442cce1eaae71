#pragma once

#include "oneflow/autograd/node.h"

// Note [Views and history]: a base's history covers all its memory, and a view's history is only a
// cache of "the view's steps applied to the base". A recorded write to a view therefore gives the
// base a new history. Any write, to any alias, outdates the caches, and each is rebuilt when it is
// next needed.
namespace oneflow::autograd {

// The history of the view's steps applied to its base as it is now.
Edge RebuildViewHistory(const Tensor& view);

// Makes `written` the history of a tensor that was written in place. If that is a view, its base's
// history becomes "as before, but for the view's elements".
void RecordWrite(const Tensor& tensor, Edge written);

}  // namespace oneflow::autograd
